// Internal. Taking and reading a model directory, and telling hooks about it.
#pragma once

#include <memory>
#include <string>

#include "scull/estimator/run_config.h"

namespace scull {

void Note(const RunConfig& config, const std::string& message);
void Warn(const RunConfig& config, const std::string& message);

// Makes the directory and takes its lock, which is null, after a warning, where there are no locks.
absl::StatusOr<std::unique_ptr<FileLock>> LockModelDirectory(const RunConfig& config);

// Makes the folders for checkpoints and exports, and proves that they take files.
absl::Status CheckWritable(const RunConfig& config);

// The newest good checkpoint, with a warning for each one skipped, and one if it was saved by a
// model with another predict program. Other preprocessing is refused, unless the config allows it.
absl::StatusOr<LatestCheckpoint> LoadCheckpoint(const RunConfig& config, const Program& predict);

// Refuses to resume a model that has changed for certain, unless the config allows that.
absl::Status CheckSameModel(const RunConfig& config, const Checkpoint& checkpoint,
                            const Program& predict);

// Refuses to start from step 0 over a finished run's export.
absl::Status CheckFreshStart(const RunConfig& config);

// Adds what LoadCheckpoint and CheckSameModel compare.
Checkpoint SignedBy(const RunConfig& config, const Program& predict, Checkpoint checkpoint);

// A checksum of it; "" if the model has none.
std::string PreprocessingOf(const ModelInfo& info);

}  // namespace scull
