// A ZipArchive lists the files in a zip archive, such as an .npz file or a workbook, and reads each
// as a stream. Errors leave it to the caller to name the archive.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "scull/io/bytes/byte_stream.h"

namespace scull {

// Not thread-safe.
class ZipArchive {
 public:
  struct Member {
    std::string name;
    uint64_t index = 0;
    uint64_t size = 0;  // As the archive claims it.
    uint64_t packed_size = 0;
    int method = 0;
  };

  // `file` must outlive the archive.
  static absl::StatusOr<ZipArchive> Open(const ReadableFile& file);

  const std::vector<Member>& members() const;
  // Refuses a member that claims more than its bytes could hold. The archive must outlive the
  // stream.
  absl::StatusOr<std::unique_ptr<ByteStream>> Read(const Member& member) const;

 private:
  struct State;

  explicit ZipArchive(std::shared_ptr<State> state) : state_(std::move(state)) {}

  std::shared_ptr<State> state_;
};

}  // namespace scull
