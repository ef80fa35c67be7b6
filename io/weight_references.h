// A checkpoint does not repeat an imported weight that training has left as it was. It holds a
// reference instead, which says where the imported file has the weight, and what its checksum is.
// Blocks that were made from such a weight are referred to in the same way, and are made again.
// SaveCheckpoint and ReadCheckpoint make and follow references by themselves; these functions are
// for those who want only some of the weights, or want to show what a checkpoint depends on.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "scull/framework/program.h"
#include "scull/io/safetensors.h"
#include "scull/io/tensors/weight_store.h"

namespace scull {

struct WeightReference {
  DType dtype = DType::kFloat32;
  Ints dims;
  WeightSource source;
  // The file's path from the checkpoint's folder, which finds it after the two have moved together.
  std::string relative_path;
};

// By the weight's name.
using WeightReferences = std::map<std::string, WeightReference>;

// Replaces by references in `metadata` those of `tensors` that their imported files hold at this
// moment. `path` is where the checkpoint is to be.
void ReferToImportedWeights(const std::string& path, TensorMap& tensors, Metadata& metadata,
                            FileSystem& files = FileSystem::Default());

// The references in a safetensors file's metadata. DataLoss if one is malformed.
absl::StatusOr<WeightReferences> ReferencesIn(const Metadata& metadata);
// Those of the file at `path`, of which only the header is read.
absl::StatusOr<WeightReferences> ReadReferences(const std::string& path,
                                                FileSystem& files = FileSystem::Default());

// Gives the weights that the checkpoint at `path` refers to: from among `imported` where one has
// the right checksum, and otherwise from the file. FailedPrecondition if that is gone or has
// changed.
absl::StatusOr<TensorMap> FollowReferences(const std::string& path,
                                           const WeightReferences& references,
                                           const std::vector<Tensor>& imported = {},
                                           FileSystem& files = FileSystem::Default());

// The weights that a model has imported, as its startup program holds them.
std::vector<Tensor> ImportedWeightsOf(const Program& startup);

// The same values, of which a checkpoint will refer only to those that are among `imported`. A run
// must not come to depend on a file that its own model does not name, since nobody would keep that.
TensorMap WithoutOtherSources(TensorMap tensors, const std::vector<Tensor>& imported = {});

}  // namespace scull
