#include "scull/io/bytes/zip_archive.h"

#include <zip.h>

#include <algorithm>

#include "scull/io/bytes/errors.h"

namespace scull {
namespace {

// Lets libzip read through a FileSystem, instead of opening the file itself.
class ZipSource {
 public:
  explicit ZipSource(const ReadableFile& file) : file_(file) { zip_error_init(&error_); }
  ZipSource(const ZipSource&) = delete;
  ZipSource& operator=(const ZipSource&) = delete;
  ~ZipSource() { zip_error_fini(&error_); }

  // The archive reads from this object, which must outlive it.
  absl::StatusOr<std::shared_ptr<zip_t>> OpenArchive() {
    const auto serve = [](void* self, void* data, zip_uint64_t size, zip_source_cmd_t command) {
      return static_cast<ZipSource*>(self)->Serve(data, size, command);
    };
    zip_source_t* source = zip_source_function_create(serve, this, &error_);
    zip_t* archive = source ? zip_open_from_source(source, ZIP_RDONLY, &error_) : nullptr;
    if (archive != nullptr) return std::shared_ptr<zip_t>(archive, zip_discard);
    zip_source_free(source);
    return Failure(zip_error_strerror(&error_));
  }

  // The file system's own error if that was the cause.
  absl::Status Failure(const char* reason) const {
    return read_status_.ok() ? Damaged("bad or truncated zip archive: ", reason) : read_status_;
  }

 private:
  zip_int64_t Serve(void* data, zip_uint64_t size, zip_source_cmd_t command) {
    switch (command) {
      case ZIP_SOURCE_SUPPORTS:
        return ZIP_SOURCE_SUPPORTS_SEEKABLE;
      case ZIP_SOURCE_OPEN:
        offset_ = 0;
        return 0;
      case ZIP_SOURCE_READ:
        size = std::min<uint64_t>(size, file_.size() - offset_);
        read_status_.Update(file_.ReadAt(offset_, {static_cast<std::byte*>(data), size}));
        if (!read_status_.ok()) {
          zip_error_set(&error_, ZIP_ER_READ, 0);
          return -1;
        }
        offset_ += size;
        return static_cast<zip_int64_t>(size);
      case ZIP_SOURCE_SEEK: {
        const zip_int64_t offset =
            zip_source_seek_compute_offset(offset_, file_.size(), data, size, &error_);
        if (offset < 0) return -1;
        offset_ = offset;
        return 0;
      }
      case ZIP_SOURCE_TELL:
        return static_cast<zip_int64_t>(offset_);
      case ZIP_SOURCE_STAT:
        static_cast<zip_stat_t*>(data)->size = file_.size();
        static_cast<zip_stat_t*>(data)->valid |= ZIP_STAT_SIZE;
        return sizeof(zip_stat_t);
      case ZIP_SOURCE_ERROR:
        return zip_error_to_data(&error_, data, size);
      default:
        return 0;
    }
  }

  const ReadableFile& file_;
  uint64_t offset_ = 0;
  zip_error_t error_;
  absl::Status read_status_;
};

// The bytes of one file in the archive. It closes `member` when it is destroyed.
class MemberStream final : public ByteStream {
 public:
  MemberStream(zip_file_t* member, uint64_t size, const ZipSource& source)
      : ByteStream(size, true), member_(member, zip_fclose), source_(source) {}

 private:
  absl::StatusOr<size_t> ReadSome(std::span<std::byte> buffer) override {
    const zip_int64_t count =
        zip_fread(member_.get(), buffer.data(), std::min(buffer.size(), size_t{1} << 30));
    if (count < 0) return source_.Failure(zip_file_strerror(member_.get()));
    return count;
  }

  std::shared_ptr<zip_file_t> member_;
  const ZipSource& source_;
};

}  // namespace

struct ZipArchive::State {
  explicit State(const ReadableFile& file) : source(file) {}

  ZipSource source;
  std::shared_ptr<zip_t> archive;
  std::vector<Member> members;
};

absl::StatusOr<ZipArchive> ZipArchive::Open(const ReadableFile& file) {
  auto state = std::make_shared<State>(file);
  SCULL_ASSIGN_OR_RETURN(state->archive, state->source.OpenArchive());
  zip_t* archive = state->archive.get();
  uint64_t unclaimed = file.size();  // Members that overlap could otherwise claim any amount.
  for (zip_int64_t i = 0; i < zip_get_num_entries(archive, 0); ++i) {
    zip_stat_t entry;
    if (zip_stat_index(archive, i, 0, &entry) != 0)
      return state->source.Failure(zip_strerror(archive));
    if (entry.comp_size > unclaimed)
      return Damaged("'", entry.name, "' claims ", entry.comp_size, " bytes, beyond the archive");
    unclaimed -= entry.comp_size;
    state->members.push_back(
        {entry.name, entry.index, entry.size, entry.comp_size, entry.comp_method});
  }
  return ZipArchive(std::move(state));
}

const std::vector<ZipArchive::Member>& ZipArchive::members() const { return state_->members; }

absl::StatusOr<std::unique_ptr<ByteStream>> ZipArchive::Read(const Member& member) const {
  if (member.method != ZIP_CM_STORE && member.method != ZIP_CM_DEFLATE) {
    return absl::UnimplementedError(
        Text("zip compression method ", member.method, "; expected none or deflate"));
  }
  const uint64_t ratio = member.method == ZIP_CM_STORE ? 1 : kMaxDeflateRatio;
  if (member.size / ratio > member.packed_size)
    return Damaged("the archive claims ", member.size, " bytes from ", member.packed_size);
  zip_file_t* opened = zip_fopen_index(state_->archive.get(), member.index, 0);
  if (opened == nullptr) return state_->source.Failure(zip_strerror(state_->archive.get()));
  return std::make_unique<MemberStream>(opened, member.size, state_->source);
}

}  // namespace scull
