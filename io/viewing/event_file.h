// Event files, which TensorBoard reads.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <string>

#include "scull/framework/file_system.h"
#include "scull/framework/tensor.h"

namespace scull {

// For one thread at a time. TensorBoard wants "tfevents" in the file's name.
class EventFile {
 public:
  // Appends to the file, after dropping its events beyond `step` and any that was left unfinished.
  static absl::StatusOr<EventFile> Open(const std::string& path, int64_t step,
                                        FileSystem& files = FileSystem::Default());

  // A histogram is of the tensor's finite elements. Tags that already have this step are skipped.
  absl::Status Add(int64_t step, const std::map<std::string, double>& scalars,
                   const TensorMap& histograms = {});
  absl::Status Sync() { return file_->Sync(); }

 private:
  std::unique_ptr<WritableFile> file_;
  std::map<std::string, int64_t> last_steps_;
};

}  // namespace scull
