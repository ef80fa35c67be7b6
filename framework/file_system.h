// Scull reaches every file through a FileSystem, which tests replace to inject faults. The
// functions below it write files and folders so that a crash leaves either the old contents or the
// new.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "scull/framework/status.h"

namespace scull {

// An open regular file. Thread-safe.
class ReadableFile {
 public:
  virtual ~ReadableFile() = default;
  // The size when the file was opened.
  virtual uint64_t size() const = 0;
  // Fills all of `buffer`; DataLoss if the file ends first.
  virtual absl::Status ReadAt(uint64_t offset, std::span<std::byte> buffer) const = 0;
  // Whether the file is known to have been written since it was opened. What has been read may then
  // be a mix of old and new contents.
  virtual bool HasChanged() const { return false; }
};

// Unbuffered, and for one thread at a time. Destroying it closes it and ignores any error.
class WritableFile {
 public:
  virtual ~WritableFile() = default;
  // Part of `data` may have been written when this fails.
  virtual absl::Status Append(std::string_view data) = 0;
  // Returns once what was appended would survive a power cut.
  virtual absl::Status Sync() = 0;
  virtual absl::Status Close() = 0;
};

// Held until it is destroyed or the process ends, however it ends.
class FileLock {
 public:
  virtual ~FileLock() = default;
};

enum class WriteMode { kTruncate, kAppend };
enum class FileKind { kFile, kDirectory, kOther };

struct FileInfo {
  FileKind kind = FileKind::kOther;
  uint64_t size = 0;
};

// Thread-safe. Every error names its path, and a missing path is NotFound.
class FileSystem {
 public:
  // The operating system's files. Never destroyed.
  static FileSystem& Default();

  virtual ~FileSystem() = default;

  // Both refuse folders, pipes and devices without waiting on them. Writing creates the file.
  virtual absl::StatusOr<std::unique_ptr<ReadableFile>> OpenForRead(const std::string& path) = 0;
  virtual absl::StatusOr<std::unique_ptr<WritableFile>> OpenForWrite(const std::string& path,
                                                                     WriteMode mode) = 0;
  // Follows symbolic links.
  virtual absl::StatusOr<FileInfo> Stat(const std::string& path) = 0;
  // The names in a folder, sorted, without "." and "..".
  virtual absl::StatusOr<std::vector<std::string>> List(const std::string& path) = 0;
  // Durably makes the folder and any missing parents. It may exist already.
  virtual absl::Status MakeDirectories(const std::string& path) = 0;
  // Removes a file, a link or an empty folder; AlreadyExists for a folder that is not empty.
  virtual absl::Status Remove(const std::string& path) = 0;
  // Atomic; replaces a file at `to`.
  virtual absl::Status Rename(const std::string& from, const std::string& to) = 0;
  // Swaps two existing paths atomically; Unimplemented where the file system cannot.
  virtual absl::Status Exchange(const std::string& first, const std::string& second) = 0;
  // Makes the creations, renames and removals in a folder survive a power cut.
  virtual absl::Status SyncDirectory(const std::string& path) = 0;
  // Takes an advisory lock on a file, creating it. Never waits: Aborted if the lock is held, by
  // this process or another; Unimplemented where the file system has no locks.
  virtual absl::StatusOr<std::unique_ptr<FileLock>> Lock(const std::string& path) = 0;
};

// `name` inside `folder`; `name` itself if it is absolute or `folder` is empty.
std::string JoinPath(std::string_view folder, std::string_view name);
// "a" for "a/b" and "a/b/"; "." for "b".
std::string ParentPath(std::string_view path);
// "b" for "a/b" and "a/b/".
std::string BaseName(std::string_view path);

// Refuses a file of more than `max_bytes` before reading it.
absl::StatusOr<std::string> ReadFile(const std::string& path, uint64_t max_bytes,
                                     FileSystem& files = FileSystem::Default());

// Removes `path` and all below it, never following links. A missing path is not an error.
absl::Status RemoveTree(const std::string& path, FileSystem& files = FileSystem::Default());

// Whatever fails, and whenever the process or the power dies, `path` holds either what it held or
// all that `write` appended. Its folder must exist. A death can leave a temporary beside it.
absl::Status WriteFileAtomically(const std::string& path,
                                 const std::function<absl::Status(WritableFile&)>& write,
                                 FileSystem& files = FileSystem::Default());
absl::Status WriteFileAtomically(const std::string& path, std::string_view contents,
                                 FileSystem& files = FileSystem::Default());

// Removes what interrupted atomic writes left in `folder`. No other write may be under way there.
absl::Status RemoveStaleTemporaries(const std::string& folder,
                                    FileSystem& files = FileSystem::Default());

// Calls `fill` with an empty folder, which it fills by atomic writes, then puts that folder in the
// place of `path` and deletes all that `path` held. Makes missing parents. One writer at a time.
// Whatever fails, CommittedDirectory(path) has all of the old contents or all of the new.
absl::Status ReplaceDirectoryAtomically(
    const std::string& path, const std::function<absl::Status(const std::string& folder)>& fill,
    FileSystem& files = FileSystem::Default());

// Where to read a folder written by ReplaceDirectoryAtomically. That is `path`, unless the file
// system cannot exchange folders and the writer is part of the way through. Changes nothing.
std::string CommittedDirectory(const std::string& path, FileSystem& files = FileSystem::Default());

}  // namespace scull
