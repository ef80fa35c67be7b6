// Rows are read again in each epoch and in any order, which gzip, a workbook, a pipe and many
// encodings do not allow. Such a table is unpacked once, into a Spool.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

#include "scull/framework/file_system.h"

namespace scull {

// A file in $TMPDIR that has no name, so that nothing is left of it however the process ends.
// Reading is thread-safe.
class TemporaryFile final : public ReadableFile {
 public:
  static absl::StatusOr<std::unique_ptr<TemporaryFile>> Create();
  TemporaryFile(const TemporaryFile&) = delete;
  TemporaryFile& operator=(const TemporaryFile&) = delete;
  ~TemporaryFile() override;

  absl::Status Append(std::string_view bytes);
  uint64_t size() const override;
  absl::Status ReadAt(uint64_t offset, std::span<std::byte> buffer) const override;
  int descriptor() const { return descriptor_; }

 private:
  explicit TemporaryFile(int descriptor) : descriptor_(descriptor) {}

  const int descriptor_;
};

// Bytes that can only be added to. The first 8 MiB are in memory and the rest in a TemporaryFile.
// All files of a data set share one, so that there may be any number of them. Make it with
// std::make_shared. Reading is thread-safe once nothing more is added.
class Spool : public std::enable_shared_from_this<Spool> {
 public:
  absl::Status Append(std::string_view bytes);
  uint64_t size() const { return size_; }
  // What has been added since the size was `start`, as a file. It keeps the spool alive.
  std::shared_ptr<const ReadableFile> Since(uint64_t start) const;

 private:
  class Part;

  std::string memory_;
  std::unique_ptr<TemporaryFile> overflow_;
  uint64_t size_ = 0;
};

}  // namespace scull
