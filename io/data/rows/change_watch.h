// Notices when a file that is read again and again has been edited in between.
#pragma once

#include <cstdint>
#include <mutex>
#include <string>
#include <string_view>
#include <unordered_map>

#include "scull/framework/status.h"

namespace scull {

// Remembers a checksum of each piece when it is first read. Thread-safe.
class ChangeWatch {
 public:
  // DataLoss if as many bytes were read at that offset of the file before, and were others.
  absl::Status Check(const std::string& path, uint64_t offset, std::string_view bytes);
  // Likewise, for all of a file.
  absl::Status CheckWhole(const std::string& path, std::string_view bytes);

 private:
  absl::Status CheckPiece(const std::string& path, const std::string& piece,
                          std::string_view bytes);

  std::mutex mutex_;
  std::unordered_map<uint64_t, uint64_t> checksums_;  // By a checksum of the path and the piece.
};

}  // namespace scull
