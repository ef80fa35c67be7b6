#include "scull/estimator/c/memory_files.h"

#include <algorithm>
#include <utility>

namespace scull {
namespace {

class Reader final : public ReadableFile {
 public:
  explicit Reader(std::shared_ptr<const std::string> contents) : contents_(std::move(contents)) {}

  uint64_t size() const override { return contents_->size(); }
  absl::Status ReadAt(uint64_t offset, std::span<std::byte> buffer) const override {
    if (offset > size() || buffer.size() > size() - offset)
      return absl::DataLossError("the bytes end early");
    std::ranges::copy(std::as_bytes(std::span(*contents_)).subspan(offset, buffer.size()),
                      buffer.begin());
    return {};
  }

 private:
  std::shared_ptr<const std::string> contents_;
};

class Writer final : public WritableFile {
 public:
  explicit Writer(std::shared_ptr<std::string> contents) : contents_(std::move(contents)) {}

  absl::Status Append(std::string_view data) override {
    contents_->append(data);
    return {};
  }
  absl::Status Sync() override { return {}; }
  absl::Status Close() override { return {}; }

 private:
  std::shared_ptr<std::string> contents_;
};

absl::Status NotInMemory(const std::string& path) {
  return absl::NotFoundError(Text(path, " is not among the bytes that were given"));
}

}  // namespace

std::shared_ptr<const std::string> MemoryFiles::Find(const std::string& path) {
  const std::scoped_lock lock(mutex_);
  const auto found = files_.find(path);
  return found == files_.end() ? nullptr : found->second;
}

absl::StatusOr<std::unique_ptr<ReadableFile>> MemoryFiles::OpenForRead(const std::string& path) {
  if (auto contents = Find(path)) return std::make_unique<Reader>(std::move(contents));
  if (disk_ == nullptr) return NotInMemory(path);
  return disk_->OpenForRead(path);
}

absl::StatusOr<std::unique_ptr<WritableFile>> MemoryFiles::OpenForWrite(const std::string& path,
                                                                        WriteMode mode) {
  const std::scoped_lock lock(mutex_);
  std::shared_ptr<std::string>& contents = files_[path];
  if (contents == nullptr || mode == WriteMode::kTruncate)
    contents = std::make_shared<std::string>();
  return std::make_unique<Writer>(contents);
}

absl::StatusOr<FileInfo> MemoryFiles::Stat(const std::string& path) {
  if (const auto contents = Find(path)) return FileInfo{FileKind::kFile, contents->size()};
  if (disk_ == nullptr) return NotInMemory(path);
  return disk_->Stat(path);
}

absl::StatusOr<std::vector<std::string>> MemoryFiles::List(const std::string& path) {
  if (disk_ == nullptr) return NotInMemory(path);
  return disk_->List(path);
}

absl::Status MemoryFiles::MakeDirectories(const std::string&) { return {}; }

absl::Status MemoryFiles::Remove(const std::string& path) {
  const std::scoped_lock lock(mutex_);
  return files_.erase(path) == 0 ? NotInMemory(path) : absl::OkStatus();
}

absl::Status MemoryFiles::Rename(const std::string& from, const std::string& to) {
  const std::scoped_lock lock(mutex_);
  auto file = files_.extract(from);
  if (file.empty()) return NotInMemory(from);
  files_[to] = std::move(file.mapped());
  return {};
}

absl::Status MemoryFiles::Exchange(const std::string& first, const std::string&) {
  return absl::UnimplementedError(Text(first, " is in memory, and cannot be exchanged"));
}

absl::Status MemoryFiles::SyncDirectory(const std::string&) { return {}; }

absl::StatusOr<std::unique_ptr<FileLock>> MemoryFiles::Lock(const std::string& path) {
  return absl::UnimplementedError(Text(path, " is in memory, and cannot be locked"));
}

}  // namespace scull
