#include "scull/framework/file_system.h"

#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <filesystem>

namespace scull {
namespace {

constexpr std::string_view kTemporaryMark = ".scull-tmp-";
constexpr std::string_view kStagingSuffix = ".scull-staging";
constexpr std::string_view kPreviousSuffix = ".scull-previous";
// While a file of this name exists, the staging folder is complete and the target may not be.
constexpr std::string_view kCopyingSuffix = ".scull-copying";

std::string_view WithoutTrailingSlashes(std::string_view path) {
  while (path.size() > 1 && path.ends_with('/')) path.remove_suffix(1);
  return path;
}

// What a write to `path` replaces. A symbolic link stays, and what it leads to is replaced.
std::string ReplacedPath(std::string_view path) {
  const std::filesystem::path given = WithoutTrailingSlashes(path);
  std::error_code error;
  if (!is_symlink(given, error)) return given;
  const std::filesystem::path real =
      weakly_canonical(given.parent_path() / read_symlink(given, error), error);
  return std::string(WithoutTrailingSlashes(error ? given.native() : real.native()));
}

// Whether `path` exists. It is an error if it exists but is not of that kind.
absl::StatusOr<bool> ExistsAs(FileKind kind, const std::string& path, FileSystem& files) {
  const absl::StatusOr<FileInfo> info = files.Stat(path);
  if (absl::IsNotFound(info.status())) return false;
  if (!info.ok()) return info.status();
  if (info->kind == kind) return true;
  return InvalidArgument("cannot replace ", path, ": it is not a ",
                         kind == FileKind::kFile ? "regular file" : "folder");
}

absl::Status CopyFile(const std::string& from, const std::string& to, FileSystem& files) {
  constexpr uint64_t kPieceBytes = 1 << 20;
  SCULL_ASSIGN_OR_RETURN(const auto source, files.OpenForRead(from));
  const auto copy = [&](WritableFile& file) -> absl::Status {
    std::string piece;
    for (uint64_t offset = 0; offset < source->size(); offset += kPieceBytes) {
      piece.resize(std::min(kPieceBytes, source->size() - offset));
      SCULL_RETURN_IF_ERROR(source->ReadAt(offset, std::as_writable_bytes(std::span(piece))));
      SCULL_RETURN_IF_ERROR(file.Append(piece));
    }
    return {};
  };
  return WriteFileAtomically(to, copy, files);
}

// Commits `staging` where no folder can be renamed, as on some overlayfs mounts. Readers take the
// staging folder for as long as the mark exists, and calling this again finishes the work.
absl::Status CopyIn(const std::string& staging, const std::string& target, FileSystem& files) {
  const std::string mark = Text(target, kCopyingSuffix);
  SCULL_RETURN_IF_ERROR(files.OpenForWrite(mark, WriteMode::kTruncate).status());
  SCULL_RETURN_IF_ERROR(files.SyncDirectory(ParentPath(target)));
  // The folder itself stays, since such a mount may not be able to remove it either.
  SCULL_RETURN_IF_ERROR(files.MakeDirectories(target));
  SCULL_ASSIGN_OR_RETURN(const auto old_names, files.List(target));
  for (const std::string& name : old_names)
    SCULL_RETURN_IF_ERROR(RemoveTree(JoinPath(target, name), files));
  SCULL_ASSIGN_OR_RETURN(const auto names, files.List(staging));
  for (const std::string& name : names)
    SCULL_RETURN_IF_ERROR(CopyFile(JoinPath(staging, name), JoinPath(target, name), files));
  SCULL_RETURN_IF_ERROR(files.Remove(mark));
  return files.SyncDirectory(ParentPath(target));
}

// Leaves the old contents of `target`, if any, at `staging` or `previous`. Unimplemented, with
// nothing changed, if the folders cannot be renamed.
absl::Status RenameIn(const std::string& staging, const std::string& target,
                      const std::string& previous, FileSystem& files) {
  SCULL_ASSIGN_OR_RETURN(const bool exists, ExistsAs(FileKind::kDirectory, target, files));
  if (!exists) return files.Rename(staging, target);
  absl::Status status = files.Exchange(staging, target);
  if (!absl::IsUnimplemented(status)) return status;
  SCULL_RETURN_IF_ERROR(files.Rename(target, previous));
  status = files.Rename(staging, target);
  if (!status.ok()) files.Rename(previous, target).IgnoreError();
  return status;
}

}  // namespace

std::string JoinPath(std::string_view folder, std::string_view name) {
  if (folder.empty() || name.starts_with('/')) return std::string(name);
  return Text(folder, folder.ends_with('/') ? "" : "/", name);
}

std::string ParentPath(std::string_view path) {
  path = WithoutTrailingSlashes(path);
  const size_t slash = path.rfind('/');
  if (slash == std::string_view::npos) return ".";
  return std::string(WithoutTrailingSlashes(path.substr(0, slash + 1)));
}

std::string BaseName(std::string_view path) {
  path = WithoutTrailingSlashes(path);
  return std::string(path.substr(path.rfind('/') + 1));
}

absl::StatusOr<std::string> ReadFile(const std::string& path, uint64_t max_bytes,
                                     FileSystem& files) {
  SCULL_ASSIGN_OR_RETURN(const auto file, files.OpenForRead(path));
  if (file->size() > max_bytes) {
    return InvalidArgument(path, " has ", file->size(), " bytes; the limit is ", max_bytes);
  }
  std::string contents(file->size(), '\0');
  SCULL_RETURN_IF_ERROR(file->ReadAt(0, std::as_writable_bytes(std::span(contents))));
  return contents;
}

absl::Status RemoveTree(const std::string& path, FileSystem& files) {
  // A link goes here, so only real folders are entered below.
  absl::Status removed = files.Remove(path);
  if (removed.ok() || absl::IsNotFound(removed)) return absl::OkStatus();
  if (!absl::IsAlreadyExists(removed)) return removed;
  SCULL_ASSIGN_OR_RETURN(const auto names, files.List(path));
  for (const std::string& name : names) {
    SCULL_RETURN_IF_ERROR(RemoveTree(JoinPath(path, name), files));
  }
  return files.Remove(path);
}

absl::Status WriteFileAtomically(const std::string& path,
                                 const std::function<absl::Status(WritableFile&)>& write,
                                 FileSystem& files) {
  if (path.empty()) return InvalidArgument("the path to write is empty");
  SCULL_RETURN_IF_ERROR(ExistsAs(FileKind::kFile, path, files).status());
  static std::atomic<uint64_t> serial = 0;
  const std::string target = ReplacedPath(path);
  const std::string temporary = Text(target, kTemporaryMark, getpid(), '-', serial++);
  const absl::Status status = [&]() -> absl::Status {
    SCULL_ASSIGN_OR_RETURN(const auto file, files.OpenForWrite(temporary, WriteMode::kTruncate));
    SCULL_RETURN_IF_ERROR(write(*file));
    SCULL_RETURN_IF_ERROR(file->Sync());
    SCULL_RETURN_IF_ERROR(file->Close());
    return files.Rename(temporary, target);
  }();
  if (status.ok()) return files.SyncDirectory(ParentPath(target));
  files.Remove(temporary).IgnoreError();
  return WithContext(status, Text(path, " was not written"));
}

absl::Status WriteFileAtomically(const std::string& path, std::string_view contents,
                                 FileSystem& files) {
  return WriteFileAtomically(
      path, [contents](WritableFile& file) { return file.Append(contents); }, files);
}

absl::Status RemoveStaleTemporaries(const std::string& folder, FileSystem& files) {
  SCULL_ASSIGN_OR_RETURN(const auto names, files.List(folder));
  for (const std::string& name : names) {
    if (name.find(kTemporaryMark) != std::string::npos) {
      SCULL_RETURN_IF_ERROR(files.Remove(JoinPath(folder, name)));
    }
  }
  return absl::OkStatus();
}

absl::Status ReplaceDirectoryAtomically(
    const std::string& path, const std::function<absl::Status(const std::string& folder)>& fill,
    FileSystem& files) {
  const std::string target = ReplacedPath(path);
  if (const std::string name = BaseName(target); name.empty() || name == "." || name == "..") {
    return InvalidArgument("cannot replace '", path, "': the path must end in a folder's name");
  }
  const std::string staging = Text(target, kStagingSuffix);
  const std::string previous = Text(target, kPreviousSuffix);
  const auto remove_leftovers = [&] {
    SCULL_RETURN_IF_ERROR(RemoveTree(staging, files));
    return RemoveTree(previous, files);
  };

  if (files.Stat(Text(target, kCopyingSuffix)).ok())
    SCULL_RETURN_IF_ERROR(CopyIn(staging, target, files));
  SCULL_ASSIGN_OR_RETURN(const bool exists, ExistsAs(FileKind::kDirectory, target, files));
  if (!exists) {
    SCULL_ASSIGN_OR_RETURN(const bool cut_short, ExistsAs(FileKind::kDirectory, previous, files));
    if (cut_short) SCULL_RETURN_IF_ERROR(files.Rename(previous, target));
  }
  SCULL_RETURN_IF_ERROR(remove_leftovers());

  absl::Status status = files.MakeDirectories(staging);
  if (status.ok()) status = fill(staging);
  if (status.ok()) status = files.SyncDirectory(staging);
  if (status.ok()) {
    status = RenameIn(staging, target, previous, files);
    // If copying fails, the staging folder may be the only whole one, and so it stays.
    if (absl::IsUnimplemented(status)) {
      SCULL_RETURN_IF_ERROR(CopyIn(staging, target, files));
      return remove_leftovers();
    }
  }
  if (!status.ok()) {
    RemoveTree(staging, files).IgnoreError();
    return status;
  }
  SCULL_RETURN_IF_ERROR(files.SyncDirectory(ParentPath(target)));
  return remove_leftovers();
}

std::string CommittedDirectory(const std::string& path, FileSystem& files) {
  const std::string target = ReplacedPath(path);
  if (files.Stat(Text(target, kCopyingSuffix)).ok()) return Text(target, kStagingSuffix);
  std::string previous = Text(target, kPreviousSuffix);
  if (absl::IsNotFound(files.Stat(path).status()) && files.Stat(previous).ok()) return previous;
  return path;
}

}  // namespace scull
