// MemoryFiles lets the readers of models and configs, which open paths, read what a C caller holds
// in memory.
#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "scull/framework/file_system.h"

namespace scull {

// Whatever is written stays in memory. A path that has not been written is looked up in `disk`, or
// is not found if that is null.
class MemoryFiles final : public FileSystem {
 public:
  explicit MemoryFiles(FileSystem* disk) : disk_(disk) {}

  absl::StatusOr<std::unique_ptr<ReadableFile>> OpenForRead(const std::string& path) override;
  absl::StatusOr<std::unique_ptr<WritableFile>> OpenForWrite(const std::string& path,
                                                             WriteMode mode) override;
  absl::StatusOr<FileInfo> Stat(const std::string& path) override;
  absl::StatusOr<std::vector<std::string>> List(const std::string& path) override;
  absl::Status MakeDirectories(const std::string& path) override;
  absl::Status Remove(const std::string& path) override;
  absl::Status Rename(const std::string& from, const std::string& to) override;
  absl::Status Exchange(const std::string& first, const std::string& second) override;
  absl::Status SyncDirectory(const std::string& path) override;
  absl::StatusOr<std::unique_ptr<FileLock>> Lock(const std::string& path) override;

 private:
  // Null if the path has not been written.
  std::shared_ptr<const std::string> Find(const std::string& path);

  FileSystem* const disk_;
  std::mutex mutex_;
  // An open file shares its contents, and so may outlive this object.
  std::map<std::string, std::shared_ptr<std::string>> files_;
};

}  // namespace scull
