// The real file system, with a fault at a chosen operation.
#pragma once

#include <memory>
#include <mutex>
#include <string>
#include <utility>
#include <vector>

#include "scull/framework/file_system.h"

namespace scull {

enum class Fault {
  kNone,
  // That one operation fails. A write gets half of its bytes out first.
  kDiskFull,
  // So does everything after it, reads included, as if the process had been killed there.
  kDeath,
};

// To try every operation, count `at` up from 0 until triggered() stays false. Syncs are counted and
// can fail, but skip the wait for the disk. Must outlive the files that it opens.
class FaultyFileSystem final : public FileSystem {
 public:
  // `at` counts the operations that change something, from 0.
  explicit FaultyFileSystem(Fault fault = Fault::kNone, size_t at = 0) : fault_(fault), at_(at) {}

  // Acts as a file system with no atomic exchange does. Call it before any operation.
  void DisableExchange() { can_exchange_ = false; }
  // Acts as some overlayfs mounts do, where a folder can be made but not renamed.
  void DisableFolderRenames() { can_exchange_ = can_rename_folders_ = false; }

  bool triggered() const { return fault_ != Fault::kNone && operations().size() > at_; }
  // The names of the changing operations tried so far.
  std::vector<std::string> operations() const {
    const std::lock_guard lock(mutex_);
    return operations_;
  }

  absl::StatusOr<std::unique_ptr<ReadableFile>> OpenForRead(const std::string& path) override {
    SCULL_RETURN_IF_ERROR(Alive());
    return Default().OpenForRead(path);
  }
  absl::StatusOr<std::unique_ptr<WritableFile>> OpenForWrite(const std::string& path,
                                                             WriteMode mode) override {
    SCULL_RETURN_IF_ERROR(Attempt("OpenForWrite"));
    SCULL_ASSIGN_OR_RETURN(auto file, Default().OpenForWrite(path, mode));
    return std::make_unique<File>(*this, std::move(file));
  }
  absl::StatusOr<FileInfo> Stat(const std::string& path) override {
    SCULL_RETURN_IF_ERROR(Alive());
    return Default().Stat(path);
  }
  absl::StatusOr<std::vector<std::string>> List(const std::string& path) override {
    SCULL_RETURN_IF_ERROR(Alive());
    return Default().List(path);
  }
  absl::Status MakeDirectories(const std::string& path) override {
    SCULL_RETURN_IF_ERROR(Attempt("MakeDirectories"));
    return Default().MakeDirectories(path);
  }
  absl::Status Remove(const std::string& path) override {
    SCULL_RETURN_IF_ERROR(Attempt("Remove"));
    return Default().Remove(path);
  }
  absl::Status Rename(const std::string& from, const std::string& to) override {
    SCULL_RETURN_IF_ERROR(Attempt("Rename"));
    const bool is_folder = Default().Stat(from).value_or(FileInfo()).kind == FileKind::kDirectory;
    if (is_folder && !can_rename_folders_) return absl::UnimplementedError("cannot rename");
    return Default().Rename(from, to);
  }
  absl::Status Exchange(const std::string& first, const std::string& second) override {
    SCULL_RETURN_IF_ERROR(Attempt("Exchange"));
    return can_exchange_ ? Default().Exchange(first, second)
                         : absl::UnimplementedError("no exchange");
  }
  absl::Status SyncDirectory(const std::string& /*path*/) override {
    return Attempt("SyncDirectory");
  }
  absl::StatusOr<std::unique_ptr<FileLock>> Lock(const std::string& path) override {
    SCULL_RETURN_IF_ERROR(Attempt("Lock"));
    return Default().Lock(path);
  }

 private:
  class File final : public WritableFile {
   public:
    File(FaultyFileSystem& owner, std::unique_ptr<WritableFile> file)
        : owner_(owner), file_(std::move(file)) {}

    absl::Status Append(std::string_view data) override {
      SCULL_RETURN_IF_ERROR(owner_.Alive());
      absl::Status status = owner_.Attempt("Append");
      status.Update(file_->Append(status.ok() ? data : data.substr(0, data.size() / 2)));
      return status;
    }
    absl::Status Sync() override { return owner_.Attempt("Sync"); }
    absl::Status Close() override {
      SCULL_RETURN_IF_ERROR(owner_.Attempt("Close"));
      return file_->Close();
    }

   private:
    FaultyFileSystem& owner_;
    std::unique_ptr<WritableFile> file_;
  };

  absl::Status Alive() const {
    return fault_ == Fault::kDeath && triggered() ? absl::UnavailableError("injected death")
                                                  : absl::OkStatus();
  }

  absl::Status Attempt(const char* operation) {
    {
      const std::lock_guard lock(mutex_);
      operations_.emplace_back(operation);
      if (fault_ == Fault::kDiskFull && operations_.size() == at_ + 1) {
        return absl::ResourceExhaustedError("injected fault: No space left on device");
      }
    }
    return Alive();
  }

  const Fault fault_;
  const size_t at_;
  bool can_exchange_ = true;
  bool can_rename_folders_ = true;
  mutable std::mutex mutex_;
  std::vector<std::string> operations_;
};

}  // namespace scull
