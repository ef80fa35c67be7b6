#include "scull/io/data/tables/table_file.h"

#include <algorithm>

#include "scull/io/bytes/byte_stream.h"
#include "scull/io/bytes/errors.h"
#include "scull/io/data/rows/change_watch.h"

namespace scull {
namespace {

constexpr uint64_t kAlwaysUnpackedBytes = uint64_t{64} << 20;
constexpr uint64_t kMaxUnpackedRatio = 500;

class ReopenedFile final : public ReadableFile {
 public:
  ReopenedFile(std::string path, FileSystem& files, uint64_t size)
      : path_(std::move(path)), files_(files), size_(size) {}

  uint64_t size() const override { return size_; }

  absl::Status ReadAt(uint64_t offset, std::span<std::byte> buffer) const override {
    SCULL_ASSIGN_OR_RETURN(const auto file, files_.OpenForRead(path_));
    if (file->size() != size_) return Damaged(path_, " has changed while it was in use");
    SCULL_RETURN_IF_ERROR(file->ReadAt(offset, buffer));
    return watch_.Check(path_, Text(buffer.size(), " at ", offset),
                        {reinterpret_cast<const char*>(buffer.data()), buffer.size()});
  }

 private:
  const std::string path_;
  FileSystem& files_;
  const uint64_t size_;
  mutable ChangeWatch watch_;
};

// Counts how much of a file has been read.
class CountedFile final : public ReadableFile {
 public:
  explicit CountedFile(const ReadableFile& file) : file_(file) {}

  uint64_t size() const override { return file_.size(); }
  absl::Status ReadAt(uint64_t offset, std::span<std::byte> buffer) const override {
    bytes_read_ += buffer.size();
    return file_.ReadAt(offset, buffer);
  }
  uint64_t bytes_read() const { return bytes_read_; }

 private:
  const ReadableFile& file_;
  mutable uint64_t bytes_read_ = 0;
};

}  // namespace

absl::StatusOr<std::string> TableFile::Read(uint64_t offset, uint64_t size) const {
  std::string piece(std::min(size, bytes->size() - offset), '\0');
  SCULL_RETURN_IF_ERROR(bytes->ReadAt(offset, std::as_writable_bytes(std::span(piece))));
  return piece;
}

absl::StatusOr<std::shared_ptr<const ReadableFile>> WatchedFile(const std::string& path,
                                                                FileSystem& files) {
  SCULL_ASSIGN_OR_RETURN(const auto file, files.OpenForRead(path));
  return std::make_shared<const ReopenedFile>(path, files, file->size());
}

uint64_t UnpackedLimit(uint64_t packed_bytes) {
  return kAlwaysUnpackedBytes + kMaxUnpackedRatio * packed_bytes;
}

absl::Status UnpacksTooFar(const std::string& name) {
  return Damaged(name, " unpacks to over ", kMaxUnpackedRatio,
                 " times its size; if it is a real table, save it as plain CSV");
}

absl::StatusOr<TableFile> Gunzipped(const TableFile& file) {
  const uint64_t start = file.spool->size();
  const CountedFile packed(*file.bytes);
  const std::unique_ptr<ByteStream> stream = GzipStream(packed);
  for (;;) {
    SCULL_ASSIGN_OR_RETURN(const std::string piece,
                           WithContext(stream->ReadAtMost(kPieceBytes), file.name));
    if (piece.empty()) return file.Spooled(start);
    SCULL_RETURN_IF_ERROR(file.spool->Append(piece));
    // The limit follows what has been read, so that a large file is refused as soon as a small one.
    if (file.spool->size() - start > UnpackedLimit(packed.bytes_read()))
      return UnpacksTooFar(file.name);
  }
}

}  // namespace scull
