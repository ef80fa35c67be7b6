#include "scull/io/hub/cache.h"

#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <system_error>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/str_replace.h"
#include "scull/io/hub/names.h"

namespace scull::hub {
namespace {

std::string FolderName(const std::string& repository) {
  return Text("models--", absl::StrReplaceAll(repository, {{"/", "--"}}));
}

}  // namespace

Cache::Cache(const std::string& root, const std::string& repository, FileSystem& files)
    : root_(root),
      folder_(JoinPath(root, FolderName(repository))),
      locks_(JoinPath(root, Text(".locks/", FolderName(repository)))),
      files_(files) {}

std::string Cache::SnapshotFolder(const std::string& commit) const {
  return Text(folder_, "/snapshots/", commit);
}

std::string Cache::BlobPath(const ListedFile& file) const {
  return Text(folder_, "/blobs/", file.blob_name());
}

std::string Cache::RefPath(const std::string& revision) const {
  return Text(folder_, "/refs/", revision);
}

std::string Cache::ListingPath(const std::string& commit) const {
  return Text(folder_, "/trees/", commit, ".json");
}

bool Cache::HasFile(const std::string& path, uint64_t size) const {
  const absl::StatusOr<FileInfo> info = files_.Stat(path);
  return info.ok() && info->kind == FileKind::kFile && info->size == size;
}

bool Cache::HasBlob(const ListedFile& file) const { return HasFile(BlobPath(file), file.size); }

bool Cache::HasInSnapshot(const std::string& commit, const std::string& path,
                          const ListedFile& file) const {
  return HasFile(JoinPath(SnapshotFolder(commit), path), file.size);
}

std::optional<std::string> Cache::ReadRef(const std::string& revision) const {
  constexpr uint64_t kMostBytes = 64;
  if (IsSha1(revision)) return revision;
  std::string commit = ReadFile(RefPath(revision), kMostBytes, files_).value_or("");
  absl::StripAsciiWhitespace(&commit);
  if (!IsSha1(commit)) return std::nullopt;
  return commit;
}

std::optional<Listing> Cache::ReadListing(const std::string& commit) const {
  absl::StatusOr<Listing> listing =
      ParseStoredListing(ReadFile(ListingPath(commit), kMostJsonBytes, files_).value_or(""));
  if (!listing.ok()) return std::nullopt;
  return *std::move(listing);
}

absl::Status Cache::Write(const std::string& path, const std::string& contents) const {
  SCULL_RETURN_IF_ERROR(files_.MakeDirectories(ParentPath(path)));
  return WriteFileAtomically(path, contents, files_);
}

absl::Status Cache::WriteRef(const std::string& revision, const std::string& commit) const {
  return ReadRef(revision) == commit ? absl::OkStatus() : Write(RefPath(revision), commit);
}

absl::Status Cache::WriteListing(const std::string& commit, const Listing& listing) const {
  return Write(ListingPath(commit), ToStoredListing(listing));
}

absl::Status Cache::MakeFolders(const std::string& commit) const {
  for (const std::string& folder : {SnapshotFolder(commit), JoinPath(folder_, "blobs"), locks_}) {
    SCULL_RETURN_IF_ERROR(files_.MakeDirectories(folder));
  }
  // This standard tag tells backup programs to skip the folder. Nothing depends on it.
  if (const std::string tag = JoinPath(root_, "CACHEDIR.TAG"); !files_.Stat(tag).ok()) {
    Write(tag, "Signature: 8a477f597d28d172789f06886806bc55\n").IgnoreError();
  }
  return absl::OkStatus();
}

absl::StatusOr<std::unique_ptr<FileLock>> Cache::LockBlob(const ListedFile& file) const {
  return files_.Lock(Text(locks_, "/", file.blob_name(), ".lock"));
}

absl::Status Cache::Link(const std::string& commit, const std::string& path,
                         const ListedFile& file) const {
  // A link that led nowhere is good again once its blob is back.
  if (HasInSnapshot(commit, path, file)) return absl::OkStatus();
  const std::string link = JoinPath(SnapshotFolder(commit), path);
  SCULL_RETURN_IF_ERROR(files_.MakeDirectories(ParentPath(link)));
  if (absl::Status removed = files_.Remove(link); !absl::IsNotFound(removed)) {
    SCULL_RETURN_IF_ERROR(removed);
  }

  std::string target = Text("../../blobs/", file.blob_name());
  for (auto depth = std::ranges::count(path, '/'); depth > 0; --depth) target.insert(0, "../");
  if (symlink(target.c_str(), link.c_str()) == 0) return absl::OkStatus();
  const int error = errno;
  // Where there are no locks, another process may have made the link meanwhile.
  if (HasInSnapshot(commit, path, file)) return absl::OkStatus();
  if (error == EPERM || error == ENOTSUP || error == ENOSYS) {
    return files_.Rename(BlobPath(file), link);
  }
  const bool is_full = error == ENOSPC || error == EDQUOT;
  return {is_full ? absl::StatusCode::kResourceExhausted : absl::StatusCode::kFailedPrecondition,
          Text("cannot make the link ", link, ": ", std::generic_category().message(error))};
}

}  // namespace scull::hub
