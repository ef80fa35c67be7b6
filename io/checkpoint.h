// Checkpoints: all that a resume needs in one safetensors file, FOLDER/step-00000200.safetensors.
// A folder has one writer at a time (see FileSystem::Lock) and any number of readers.
#pragma once

#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "scull/framework/file_system.h"
#include "scull/framework/tensor.h"

namespace scull {

struct Checkpoint {
  // Finished updates.
  int64_t step = 0;
  TensorMap tensors;
  // UTF-8 text under the name of its owner: the dataset, a hook, an exporter.
  std::map<std::string, std::string> state;
};

struct SaveCheckpointOptions {
  // How many checkpoints stay, the new one included; 0 keeps all.
  int keep = 3;
  // Tensors that may hold NaN or infinity, such as an attention mask.
  std::set<std::string> may_be_non_finite;
  // Steps that are multiples of this stay too; 0 means none.
  int64_t keep_every = 0;
};

struct LatestCheckpoint {
  Checkpoint checkpoint;
  std::string path;
  // One for each newer file that was skipped as damaged.
  std::vector<std::string> warnings;
};

std::string CheckpointPath(const std::string& folder, int64_t step);

// The steps that have a file, in rising order; none if the folder is missing. Opens no file.
absl::StatusOr<Ints> ListCheckpointSteps(const std::string& folder,
                                         FileSystem& files = FileSystem::Default());

// Makes the folder and commits the file atomically; only then removes earlier steps beyond `keep`.
// Files of later steps are neither counted nor removed.
absl::Status SaveCheckpoint(const std::string& folder, const Checkpoint& checkpoint,
                            const SaveCheckpointOptions& options = {},
                            FileSystem& files = FileSystem::Default());

// DataLoss unless the file is a checkpoint whose checksums hold.
absl::StatusOr<Checkpoint> ReadCheckpoint(const std::string& path,
                                          FileSystem& files = FileSystem::Default());

// Only its `state`, without reading or verifying any tensor.
absl::StatusOr<std::map<std::string, std::string>> ReadCheckpointState(
    const std::string& path, FileSystem& files = FileSystem::Default());

// The newest checkpoint that is not damaged. NotFound means that there is no checkpoint file, and
// nothing else does; DataLoss that all are damaged. A file of a newer format version, or one that
// cannot be opened, is an error and is not skipped.
absl::StatusOr<LatestCheckpoint> LoadLatestCheckpoint(const std::string& folder,
                                                      FileSystem& files = FileSystem::Default());

}  // namespace scull
