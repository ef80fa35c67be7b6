// A ByteStream reads a file from start to end, whether it is plain or compressed. It knows how many
// bytes it can hold at most, so a reader can refuse a header that claims more before it allocates
// anything.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>

#include "scull/framework/file_system.h"
#include "scull/io/bytes/errors.h"

namespace scull {

// Deflate cannot expand its input by more than this, which bounds what a compressed file can hold.
inline constexpr uint64_t kMaxDeflateRatio = 1032;

// Not thread-safe.
class ByteStream {
 public:
  // The stream holds at most `max_size` bytes, and exactly that many if `size_is_exact`.
  ByteStream(uint64_t max_size, bool size_is_exact)
      : max_size_(max_size), size_is_exact_(size_is_exact) {}
  virtual ~ByteStream() = default;
  ByteStream(const ByteStream&) = delete;
  ByteStream& operator=(const ByteStream&) = delete;

  // Fills all of `buffer`, or fails.
  absl::Status Read(std::span<std::byte> buffer);
  absl::StatusOr<std::string> ReadString(size_t size);
  // The next `size` bytes, or fewer if the stream ends first.
  absl::StatusOr<std::string> ReadAtMost(size_t size);
  // Fails, reading nothing, if what is left cannot be `size` bytes long.
  absl::Status ExpectRemaining(uint64_t size) const;
  // Fails if anything is left. Compressed streams verify their checksums here.
  absl::Status ExpectEnd();

 protected:
  // Reads into a buffer that is not empty; returns 0 only at the end.
  virtual absl::StatusOr<size_t> ReadSome(std::span<std::byte> buffer) = 0;

 private:
  const uint64_t max_size_;
  const bool size_is_exact_;
  uint64_t position_ = 0;
};

// Both read from the start of `file`, which must outlive the stream.
std::unique_ptr<ByteStream> PlainStream(const ReadableFile& file);
std::unique_ptr<ByteStream> GzipStream(const ReadableFile& file);

}  // namespace scull
