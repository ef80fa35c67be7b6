// A checkpoint holds all that a run needs to resume, in one safetensors file such as
// FOLDER/step-00000200.safetensors. A folder has one writer at a time (see FileSystem::Lock) and
// any number of readers.
//
// Large imported weights that training has not changed are left out. For each, the file names the
// imported file, the place in it and a checksum, and a reader fetches the weight from there.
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
  // How many updates have been made.
  int64_t step = 0;
  TensorMap tensors;
  // What the parts of a run (the dataset, a hook, an exporter) need to go on, as UTF-8 text under
  // the part's name.
  std::map<std::string, std::string> state;
};

struct SaveCheckpointOptions {
  // How many checkpoints stay, the new one included; 0 keeps all.
  int keep = 3;
  // Tensors that may hold NaN or infinity, such as an attention mask.
  std::set<std::string> may_be_non_finite = {};
  // Checkpoints whose step is a multiple of this are never removed; 0 turns that off.
  int64_t keep_every = 0;
  // Stores unchanged imported weights too. Those whose file has gone or changed always are.
  bool whole = false;
};

struct ReadCheckpointOptions {
  // Imported weights that the caller has already. They serve where their checksums are those that
  // the checkpoint asks for, wherever their file is now.
  std::vector<Tensor> imported = {};
  // Leaves out the weights that the checkpoint only refers to, and opens no other file.
  bool stored_only = false;
};

struct LatestCheckpoint {
  Checkpoint checkpoint;
  std::string path;
  // A warning for each newer file that was skipped because it is damaged.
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

// Fails with DataLoss unless the file is a checkpoint whose checksums hold, and with
// FailedPrecondition if imported weights that it refers to are gone or have changed.
absl::StatusOr<Checkpoint> ReadCheckpoint(const std::string& path,
                                          FileSystem& files = FileSystem::Default(),
                                          const ReadCheckpointOptions& options = {});

// Reads only Checkpoint::state, without reading or verifying any tensor.
absl::StatusOr<std::map<std::string, std::string>> ReadCheckpointState(
    const std::string& path, FileSystem& files = FileSystem::Default());

// Loads the newest checkpoint that is not damaged. The error is NotFound if and only if there is no
// checkpoint file, and DataLoss if all are damaged. A file of a newer format version, or one that
// cannot be opened or whose imported weights are gone, is an error and is not skipped.
absl::StatusOr<LatestCheckpoint> LoadLatestCheckpoint(const std::string& folder,
                                                      FileSystem& files = FileSystem::Default(),
                                                      const ReadCheckpointOptions& options = {});

}  // namespace scull
