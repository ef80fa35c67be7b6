// Writes scalars and histograms to an event file, which TensorBoard reads.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <string>

#include "scull/framework/file_system.h"
#include "scull/framework/tensor.h"

namespace scull {

// Not thread-safe. TensorBoard only reads a file that has "tfevents" in its name.
class EventFile {
 public:
  // Appends to the file, after dropping its events beyond `step` and any that was left unfinished.
  static absl::StatusOr<EventFile> Open(const std::string& path, int64_t step,
                                        FileSystem& files = FileSystem::Default());

  // Writes one event. A histogram counts the tensor's finite elements. A tag that already has this
  // step, or a later one, is skipped.
  absl::Status Add(int64_t step, const std::map<std::string, double>& scalars,
                   const TensorMap& histograms = {});
  absl::Status Sync() { return file_->Sync(); }

 private:
  std::unique_ptr<WritableFile> file_;
  std::map<std::string, int64_t> last_steps_;
};

}  // namespace scull
