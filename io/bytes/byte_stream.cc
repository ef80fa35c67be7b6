#include "scull/io/bytes/byte_stream.h"

#include <zlib.h>

#include <algorithm>
#include <vector>

namespace scull {
namespace {

class FileStream final : public ByteStream {
 public:
  explicit FileStream(const ReadableFile& file) : ByteStream(file.size(), true), file_(file) {}

  absl::StatusOr<size_t> ReadSome(std::span<std::byte> buffer) override {
    const size_t count = std::min<uint64_t>(buffer.size(), file_.size() - offset_);
    SCULL_RETURN_IF_ERROR(file_.ReadAt(offset_, buffer.first(count)));
    offset_ += count;
    return count;
  }

 private:
  const ReadableFile& file_;
  uint64_t offset_ = 0;
};

class InflatingStream final : public ByteStream {
 public:
  explicit InflatingStream(const ReadableFile& file)
      : ByteStream(file.size() * kMaxDeflateRatio, false), compressed_(file) {
    constexpr int kGzipWrapper = 16;
    state_ = inflateInit2(&inflater_, MAX_WBITS + kGzipWrapper);
  }
  ~InflatingStream() override { inflateEnd(&inflater_); }

 private:
  absl::StatusOr<size_t> ReadSome(std::span<std::byte> buffer) override {
    const auto wanted = static_cast<uInt>(std::min<size_t>(buffer.size(), size_t{1} << 30));
    inflater_.next_out = reinterpret_cast<Bytef*>(buffer.data());
    inflater_.avail_out = wanted;
    while (inflater_.avail_out == wanted) {
      if (inflater_.avail_in == 0) {
        SCULL_ASSIGN_OR_RETURN(inflater_.avail_in, compressed_.ReadSome(input_));
        inflater_.next_in = reinterpret_cast<Bytef*>(input_.data());
      }
      if (state_ == Z_STREAM_END) {
        if (inflater_.avail_in == 0) break;
        state_ = inflateReset(&inflater_);  // A gzip file may be several, end to end.
      }
      if (state_ == Z_OK) state_ = inflate(&inflater_, Z_NO_FLUSH);
      if (state_ == Z_BUF_ERROR) return Damaged("the gzip data is truncated");
      if (state_ != Z_OK && state_ != Z_STREAM_END) {
        return Damaged("bad gzip data: ", inflater_.msg ? inflater_.msg : zError(state_));
      }
    }
    return wanted - inflater_.avail_out;
  }

  FileStream compressed_;
  std::vector<std::byte> input_ = std::vector<std::byte>(size_t{1} << 16);
  z_stream inflater_ = {};
  int state_;
};

}  // namespace

absl::Status ByteStream::Read(std::span<std::byte> buffer) {
  while (!buffer.empty()) {
    SCULL_ASSIGN_OR_RETURN(const size_t count, ReadSome(buffer));
    if (count == 0) {
      return Damaged("truncated: ", buffer.size(), " more bytes were expected after ", position_);
    }
    position_ += count;
    buffer = buffer.subspan(count);
  }
  return absl::OkStatus();
}

absl::StatusOr<std::string> ByteStream::ReadString(size_t size) {
  std::string text(size, '\0');
  SCULL_RETURN_IF_ERROR(Read(std::as_writable_bytes(std::span(text))));
  return text;
}

absl::StatusOr<std::string> ByteStream::ReadAtMost(size_t size) {
  std::string text(size, '\0');
  size_t filled = 0;
  while (filled < size) {
    SCULL_ASSIGN_OR_RETURN(const size_t count,
                           ReadSome(std::as_writable_bytes(std::span(text)).subspan(filled)));
    if (count == 0) break;
    filled += count;
  }
  position_ += filled;
  text.resize(filled);
  return text;
}

absl::Status ByteStream::ExpectRemaining(uint64_t size) const {
  const uint64_t left = max_size_ - std::min(position_, max_size_);
  if (size_is_exact_ ? size == left : size <= left) return absl::OkStatus();
  return Damaged("the header claims ", size, " bytes of data, but the file holds ",
                 size_is_exact_ ? "" : "at most ", left);
}

absl::Status ByteStream::ExpectEnd() {
  std::byte extra[1];
  SCULL_ASSIGN_OR_RETURN(const size_t count, ReadSome(extra));
  if (count == 0) return absl::OkStatus();
  return Damaged("the file holds more than the ", position_, " bytes that its header claims");
}

std::unique_ptr<ByteStream> PlainStream(const ReadableFile& file) {
  return std::make_unique<FileStream>(file);
}

std::unique_ptr<ByteStream> GzipStream(const ReadableFile& file) {
  return std::make_unique<InflatingStream>(file);
}

}  // namespace scull
