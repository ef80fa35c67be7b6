// Files in memory, so that a fuzzed path reaches nothing real.
#pragma once

#include <algorithm>
#include <map>
#include <memory>
#include <string>

#include "scull/framework/file_system.h"

namespace scull {

// It has no folders. For one thread, and must outlive the files that it opens.
class MemoryFiles final : public FileSystem {
 public:
  MemoryFiles(std::initializer_list<std::pair<const std::string, std::string>> contents)
      : contents_(contents) {}
  const std::string& operator[](const std::string& path) const { return contents_.at(path); }

  absl::StatusOr<std::unique_ptr<ReadableFile>> OpenForRead(const std::string& path) override {
    SCULL_RETURN_IF_ERROR(Stat(path).status());
    return std::make_unique<File>(contents_[path]);
  }
  absl::StatusOr<std::unique_ptr<WritableFile>> OpenForWrite(const std::string& path,
                                                             WriteMode mode) override {
    if (mode == WriteMode::kTruncate) contents_[path].clear();
    return std::make_unique<File>(contents_[path]);
  }
  absl::StatusOr<FileInfo> Stat(const std::string& path) override {
    if (!contents_.contains(path)) return absl::NotFoundError(path);
    return FileInfo{FileKind::kFile, contents_[path].size()};
  }
  absl::Status Rename(const std::string& from, const std::string& to) override {
    contents_[to] = contents_[from];
    return Remove(from);
  }
  absl::Status Remove(const std::string& path) override {
    return contents_.erase(path) > 0 ? absl::OkStatus() : absl::NotFoundError(path);
  }
  absl::Status MakeDirectories(const std::string&) override { return {}; }
  absl::Status SyncDirectory(const std::string&) override { return {}; }
  absl::StatusOr<std::vector<std::string>> List(const std::string& path) override {
    return absl::NotFoundError(path);
  }
  absl::Status Exchange(const std::string& path, const std::string&) override {
    return absl::UnimplementedError(path);
  }
  absl::StatusOr<std::unique_ptr<FileLock>> Lock(const std::string& path) override {
    return absl::UnimplementedError(path);
  }

 private:
  class File final : public ReadableFile, public WritableFile {
   public:
    explicit File(std::string& bytes) : bytes_(bytes) {}
    uint64_t size() const override { return bytes_.size(); }
    absl::Status ReadAt(uint64_t offset, std::span<std::byte> buffer) const override {
      if (offset > size() || buffer.size() > size() - offset)
        return absl::DataLossError("the file ends early");
      std::ranges::copy(std::as_bytes(std::span(bytes_)).subspan(offset, buffer.size()),
                        buffer.begin());
      return {};
    }
    absl::Status Append(std::string_view data) override {
      bytes_ += data;
      return {};
    }
    absl::Status Sync() override { return {}; }
    absl::Status Close() override { return {}; }

   private:
    std::string& bytes_;
  };

  std::map<std::string, std::string> contents_;
};

}  // namespace scull
