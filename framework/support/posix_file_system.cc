// The FileSystem that FileSystem::Default() returns, on the POSIX calls.

#include <dirent.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <system_error>
#include <utility>

#include "scull/framework/file_system.h"

namespace scull {
namespace {

absl::StatusCode CodeOf(int error) {
  switch (error) {
    case ENOENT:
      return absl::StatusCode::kNotFound;
    case EEXIST:
    case ENOTEMPTY:
      return absl::StatusCode::kAlreadyExists;
    case EACCES:
    case EPERM:
    case EROFS:
      return absl::StatusCode::kPermissionDenied;
    case ENOSPC:
    case EDQUOT:
    case EFBIG:
    case EMFILE:
    case ENFILE:
    case ENOMEM:
      return absl::StatusCode::kResourceExhausted;
    case EISDIR:
    case ENOTDIR:
    case ELOOP:
    case ENAMETOOLONG:
      return absl::StatusCode::kInvalidArgument;
    case ENOSYS:
    case ENOTSUP:
    case ENOLCK:
    case EXDEV:  // How overlayfs refuses to rename a folder.
      return absl::StatusCode::kUnimplemented;
    default:
      return absl::StatusCode::kUnavailable;
  }
}

// The failure that errno describes.
template <typename... Pieces>
absl::Status Cannot(const Pieces&... action) {
  const int error = errno;
  return {CodeOf(error), Text("cannot ", action..., ": ", std::generic_category().message(error))};
}

template <typename Call>
auto RetryIfInterrupted(Call call) {
  auto result = call();
  while (result < 0 && errno == EINTR) result = call();
  return result;
}

FileInfo InfoOf(const struct stat& status) {
  if (S_ISREG(status.st_mode)) return {FileKind::kFile, static_cast<uint64_t>(status.st_size)};
  return {S_ISDIR(status.st_mode) ? FileKind::kDirectory : FileKind::kOther};
}

// Owns a descriptor, and serves as whichever of the three it was opened for.
class PosixFile final : public ReadableFile, public WritableFile, public FileLock {
 public:
  static absl::StatusOr<std::unique_ptr<PosixFile>> Open(const std::string& path, int flags) {
    const auto not_regular = [&path](const char* what) {
      return InvalidArgument(path, " is ", what, ", not a regular file");
    };
    // Without O_NONBLOCK, opening a pipe waits for its other end.
    const auto open_with = [&](int waiting) {
      return RetryIfInterrupted(
          [&] { return open(path.c_str(), flags | waiting | O_CLOEXEC | O_NOCTTY, 0666); });
    };
    int descriptor = open_with(O_NONBLOCK);
    // Another process, such as a file server, holds a lease on this regular file. The kernel has
    // told it to let go, and limits how long that may take.
    if (descriptor < 0 && errno == EWOULDBLOCK) descriptor = open_with(0);
    if (descriptor < 0 && errno == EISDIR) return not_regular("a folder");
    if (descriptor < 0 && errno == ENXIO) return not_regular("a pipe or device");
    if (descriptor < 0) return Cannot("open ", path);
    auto file = std::make_unique<PosixFile>(path, descriptor);
    struct stat status = {};
    if (fstat(descriptor, &status) != 0) return Cannot("examine ", path);
    const FileInfo info = InfoOf(status);
    if (info.kind == FileKind::kDirectory) return not_regular("a folder");
    if (info.kind == FileKind::kOther) return not_regular("a pipe or device");
    file->size_ = info.size;
    file->written_at_ = status.st_mtim;
    return file;
  }

  PosixFile(std::string path, int descriptor) : path_(std::move(path)), descriptor_(descriptor) {}
  PosixFile(const PosixFile&) = delete;
  PosixFile& operator=(const PosixFile&) = delete;
  ~PosixFile() override {
    if (descriptor_ >= 0) close(descriptor_);
  }

  uint64_t size() const override { return size_; }

  absl::Status ReadAt(uint64_t offset, std::span<std::byte> buffer) const override {
    while (!buffer.empty()) {
      const ssize_t count = RetryIfInterrupted([&] {
        return pread(descriptor_, buffer.data(), buffer.size(), static_cast<off_t>(offset));
      });
      if (count < 0) return Cannot("read ", path_);
      if (count == 0) return absl::DataLossError(Text(path_, " has no byte at offset ", offset));
      buffer = buffer.subspan(count);
      offset += count;
    }
    return absl::OkStatus();
  }

  bool HasChanged() const override {
    struct stat status = {};
    if (fstat(descriptor_, &status) != 0) return true;
    return InfoOf(status).size != size_ || status.st_mtim.tv_sec != written_at_.tv_sec ||
           status.st_mtim.tv_nsec != written_at_.tv_nsec;
  }

  absl::Status Append(std::string_view data) override {
    while (!data.empty()) {
      const ssize_t count =
          RetryIfInterrupted([&] { return write(descriptor_, data.data(), data.size()); });
      if (count < 0) return Cannot("write ", path_);
      data.remove_prefix(count);
    }
    return absl::OkStatus();
  }

  absl::Status Sync() override {
    // EINVAL: this file system has nothing to flush, as some say of folders.
    if (RetryIfInterrupted([&] { return fsync(descriptor_); }) == 0 || errno == EINVAL) {
      return absl::OkStatus();
    }
    return Cannot("sync ", path_);
  }

  absl::Status Close() override {
    if (close(std::exchange(descriptor_, -1)) != 0 && errno != EINTR) {
      return Cannot("close ", path_);
    }
    return absl::OkStatus();
  }

  // flock, because an fcntl lock does not exclude its own process and ends when that process
  // closes any descriptor of the file.
  absl::Status TakeLock() {
    if (flock(descriptor_, LOCK_EX | LOCK_NB) == 0) return absl::OkStatus();
    if (errno == EWOULDBLOCK) return absl::AbortedError(Text(path_, " is locked already"));
    return Cannot("lock ", path_);
  }

 private:
  std::string path_;
  int descriptor_;
  uint64_t size_ = 0;
  timespec written_at_ = {};
};

class PosixFileSystem final : public FileSystem {
 public:
  absl::StatusOr<std::unique_ptr<ReadableFile>> OpenForRead(const std::string& path) override {
    return PosixFile::Open(path, O_RDONLY);
  }

  absl::StatusOr<std::unique_ptr<WritableFile>> OpenForWrite(const std::string& path,
                                                             WriteMode mode) override {
    return PosixFile::Open(path,
                           O_WRONLY | O_CREAT | (mode == WriteMode::kAppend ? O_APPEND : O_TRUNC));
  }

  absl::StatusOr<FileInfo> Stat(const std::string& path) override {
    struct stat status = {};
    if (stat(path.c_str(), &status) != 0) return Cannot("find ", path);
    return InfoOf(status);
  }

  absl::StatusOr<std::vector<std::string>> List(const std::string& path) override {
    const auto close_folder = [](DIR* folder) { closedir(folder); };
    const std::unique_ptr<DIR, decltype(close_folder)> folder(opendir(path.c_str()), close_folder);
    if (folder == nullptr) return Cannot("list ", path);
    std::vector<std::string> names;
    for (errno = 0; const dirent* entry = readdir(folder.get()); errno = 0) {
      const std::string_view name = entry->d_name;
      if (name != "." && name != "..") names.emplace_back(name);
    }
    if (errno != 0) return Cannot("list ", path);
    std::sort(names.begin(), names.end());
    return names;
  }

  absl::Status MakeDirectories(const std::string& path) override {
    const auto is_folder = [&] {
      return Stat(path).value_or(FileInfo{}).kind == FileKind::kDirectory;
    };
    if (is_folder()) return absl::OkStatus();
    const std::string parent = ParentPath(path);
    if (parent != path) SCULL_RETURN_IF_ERROR(MakeDirectories(parent));
    if (mkdir(path.c_str(), 0777) == 0) return SyncDirectory(parent);
    const absl::Status failure = Cannot("make the folder ", path);
    return is_folder() ? absl::OkStatus() : failure;  // Another process may have made it.
  }

  absl::Status Remove(const std::string& path) override {
    return std::remove(path.c_str()) == 0 ? absl::OkStatus() : Cannot("remove ", path);
  }

  absl::Status Rename(const std::string& from, const std::string& to) override {
    if (std::rename(from.c_str(), to.c_str()) == 0) return absl::OkStatus();
    return Cannot("rename ", from, " to ", to);
  }

  absl::Status Exchange(const std::string& first, const std::string& second) override {
#ifdef RENAME_EXCHANGE
    if (renameat2(AT_FDCWD, first.c_str(), AT_FDCWD, second.c_str(), RENAME_EXCHANGE) == 0) {
      return absl::OkStatus();
    }
    if (errno == EINVAL) errno = ENOTSUP;  // How NFS and others refuse the flag.
#else
    errno = ENOTSUP;
#endif
    return Cannot("exchange ", first, " and ", second);
  }

  absl::Status SyncDirectory(const std::string& path) override {
    const int descriptor =
        RetryIfInterrupted([&] { return open(path.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC); });
    if (descriptor < 0) return Cannot("open the folder ", path);
    return PosixFile(path, descriptor).Sync();
  }

  absl::StatusOr<std::unique_ptr<FileLock>> Lock(const std::string& path) override {
    SCULL_ASSIGN_OR_RETURN(auto file, PosixFile::Open(path, O_RDWR | O_CREAT));
    SCULL_RETURN_IF_ERROR(file->TakeLock());
    return file;
  }
};

}  // namespace

FileSystem& FileSystem::Default() {
  static FileSystem& files = *new PosixFileSystem;
  return files;
}

}  // namespace scull
