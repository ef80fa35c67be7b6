#include "scull/io/data/tables/spool.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <system_error>

#include "scull/io/bytes/errors.h"

namespace scull {
namespace {

constexpr size_t kBytesInMemory = size_t{8} << 20;

std::string TemporaryFolder() {
  const char* folder = std::getenv("TMPDIR");
  return folder == nullptr || *folder == '\0' ? "/tmp" : folder;
}

absl::Status Failure(std::string_view action) {
  const std::string cause = std::generic_category().message(errno);
  return absl::UnavailableError(Text("cannot ", action, " a temporary file in ", TemporaryFolder(),
                                     ": ", cause,
                                     "; set TMPDIR to a folder with room for the table"));
}

}  // namespace

absl::StatusOr<std::unique_ptr<TemporaryFile>> TemporaryFile::Create() {
  std::string path = JoinPath(TemporaryFolder(), "scull-XXXXXX");
  const int descriptor = mkostemp(path.data(), O_CLOEXEC);
  if (descriptor < 0) return Failure("make");
  unlink(path.c_str());
  return std::unique_ptr<TemporaryFile>(new TemporaryFile(descriptor));
}

TemporaryFile::~TemporaryFile() { close(descriptor_); }

absl::Status TemporaryFile::Append(std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t count = write(descriptor_, bytes.data(), bytes.size());
    if (count < 0 && errno != EINTR) return Failure("write");
    bytes.remove_prefix(std::max<ssize_t>(count, 0));
  }
  return {};
}

uint64_t TemporaryFile::size() const {
  struct stat info = {};
  return fstat(descriptor_, &info) == 0 ? info.st_size : 0;
}

absl::Status TemporaryFile::ReadAt(uint64_t offset, std::span<std::byte> buffer) const {
  while (!buffer.empty()) {
    const ssize_t count =
        pread(descriptor_, buffer.data(), buffer.size(), static_cast<off_t>(offset));
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) return Failure("read");
    if (count == 0) return Damaged("a temporary file ends early");
    offset += count;
    buffer = buffer.subspan(count);
  }
  return {};
}

class Spool::Part final : public ReadableFile {
 public:
  Part(std::shared_ptr<const Spool> spool, uint64_t start)
      : spool_(std::move(spool)), start_(start), size_(spool_->size() - start) {}

  uint64_t size() const override { return size_; }

  absl::Status ReadAt(uint64_t offset, std::span<std::byte> buffer) const override {
    if (offset > size_ || buffer.size() > size_ - offset) return Damaged("the file ends early");
    const std::span<const std::byte> memory = std::as_bytes(std::span(spool_->memory_));
    uint64_t at = start_ + offset;
    if (at < memory.size()) {
      const size_t count = std::min<size_t>(buffer.size(), memory.size() - at);
      std::ranges::copy(memory.subspan(at, count), buffer.begin());
      buffer = buffer.subspan(count);
      at += count;
    }
    return buffer.empty() ? absl::OkStatus()
                          : spool_->overflow_->ReadAt(at - memory.size(), buffer);
  }

 private:
  const std::shared_ptr<const Spool> spool_;
  const uint64_t start_;
  const uint64_t size_;
};

absl::Status Spool::Append(std::string_view bytes) {
  if (overflow_ == nullptr && memory_.size() + bytes.size() <= kBytesInMemory) {
    memory_ += bytes;
  } else {
    if (overflow_ == nullptr) {
      SCULL_ASSIGN_OR_RETURN(overflow_, TemporaryFile::Create());
    }
    SCULL_RETURN_IF_ERROR(overflow_->Append(bytes));
  }
  size_ += bytes.size();
  return {};
}

std::shared_ptr<const ReadableFile> Spool::Since(uint64_t start) const {
  return std::make_shared<const Part>(shared_from_this(), start);
}

}  // namespace scull
