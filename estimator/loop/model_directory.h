// These functions lock a model directory, check that a run may write to it and read its newest
// checkpoint. Note and Warn, with which any part of a run tells the hooks something, are here too.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "scull/estimator/run_config.h"

namespace scull {

// These pass a message to each hook of the config.
void Note(const RunConfig& config, const std::string& message);
void Warn(const RunConfig& config, const std::string& message);

// Keeps each warning once, for a result and a report.
class WarningList final : public Hook {
 public:
  explicit WarningList(std::vector<std::string> earlier) : warnings_(std::move(earlier)) {}
  void OnWarning(const std::string& message) override;
  const std::vector<std::string>& all() const { return warnings_; }

 private:
  std::vector<std::string> warnings_;
};

// The first line of a config.yaml that a run has written.
inline constexpr std::string_view kResolvedConfigHeader =
    "# The config as resolved. Scull rewrites it at each run.";

// A setting of the run as its user writes it: "model_dir" in C++, and "run.model_dir" in a config.
std::string RunKey(const RunConfig& config, const char* name);

// False if no run has ever taken the lock. Otherwise taking it again writes nothing.
bool HasLockFile(const RunConfig& config);
// Makes the directory and takes its lock, which is null, after a warning, where there are no locks.
absl::StatusOr<std::unique_ptr<FileLock>> LockModelDirectory(const RunConfig& config);

// Refuses a directory in which the run would replace a file or folder that Scull did not write.
// It writes nothing.
absl::Status CheckNothingIsReplaced(const RunConfig& config, bool resumes);
// Refuses to start from step 0 over a finished run's export.
absl::Status CheckFreshStart(const RunConfig& config);
// Makes the folders for checkpoints and exports, and proves that they take files.
absl::Status CheckWritable(const RunConfig& config);

// The newest good checkpoint, with a warning for each one skipped. The imported weights that it
// refers to are taken from the model's `startup` program, where that has them.
absl::StatusOr<LatestCheckpoint> LoadCheckpoint(const RunConfig& config,
                                                const Program& startup = {});

}  // namespace scull
