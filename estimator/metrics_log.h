// Internal. metrics.jsonl: one JSON object a line, each split and step at most once.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <string>

#include "scull/framework/file_system.h"

namespace scull {

class MetricsLog {
 public:
  // First drops what an earlier run wrote after `step`, and any line that it left unfinished.
  static absl::StatusOr<MetricsLog> Open(const std::string& path, int64_t step, FileSystem& files);

  // Does nothing if the split already has this step. A value that is not finite is written as null.
  absl::Status Add(const std::string& split, int64_t step, int64_t examples,
                   const std::map<std::string, double>& values);
  absl::Status Sync() { return file_->Sync(); }

 private:
  std::unique_ptr<WritableFile> file_;
  std::map<std::string, int64_t> last_steps_;
};

}  // namespace scull
