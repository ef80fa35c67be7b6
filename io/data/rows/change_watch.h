// Raw data stays in its files and is read again in each epoch. A ChangeWatch notices if a file has
// been edited in between, which would otherwise change the training data silently.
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
  // Fails with DataLoss if this piece of the file held other bytes before. `piece` is any text that
  // tells it from the file's other pieces.
  absl::Status Check(const std::string& path, const std::string& piece, std::string_view bytes);

 private:
  std::mutex mutex_;
  std::unordered_map<uint64_t, uint64_t> checksums_;  // By a checksum of the path and the piece.
};

}  // namespace scull
