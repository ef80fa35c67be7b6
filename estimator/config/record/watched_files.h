// WatchedFiles is a file system that notes which files are read through it. A job loads its model
// through one, to learn which files belong to the run's identity.
#pragma once

#include <algorithm>
#include <mutex>
#include <string>
#include <vector>

#include "scull/framework/file_system.h"

namespace scull {

// Passes every call on to `files`, which must outlive it.
class WatchedFiles final : public FileSystem {
 public:
  explicit WatchedFiles(FileSystem& files) : files_(files) {}

  // Each once, in the order that they were first opened.
  std::vector<std::string> read_paths() const {
    const std::scoped_lock lock(mutex_);
    return read_paths_;
  }

  absl::StatusOr<std::unique_ptr<ReadableFile>> OpenForRead(const std::string& path) override {
    auto file = files_.OpenForRead(path);
    const std::scoped_lock lock(mutex_);
    if (file.ok() && std::ranges::count(read_paths_, path) == 0) read_paths_.push_back(path);
    return file;
  }

  absl::StatusOr<std::unique_ptr<WritableFile>> OpenForWrite(const std::string& path,
                                                             WriteMode mode) override {
    return files_.OpenForWrite(path, mode);
  }
  absl::StatusOr<FileInfo> Stat(const std::string& path) override { return files_.Stat(path); }
  absl::StatusOr<std::vector<std::string>> List(const std::string& path) override {
    return files_.List(path);
  }
  absl::Status MakeDirectories(const std::string& path) override {
    return files_.MakeDirectories(path);
  }
  absl::Status Remove(const std::string& path) override { return files_.Remove(path); }
  absl::Status Rename(const std::string& from, const std::string& to) override {
    return files_.Rename(from, to);
  }
  absl::Status Exchange(const std::string& first, const std::string& second) override {
    return files_.Exchange(first, second);
  }
  absl::Status SyncDirectory(const std::string& path) override {
    return files_.SyncDirectory(path);
  }
  absl::StatusOr<std::unique_ptr<FileLock>> Lock(const std::string& path) override {
    return files_.Lock(path);
  }

 private:
  FileSystem& files_;
  mutable std::mutex mutex_;
  std::vector<std::string> read_paths_;
};

}  // namespace scull
