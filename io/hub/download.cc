#include "scull/io/hub/download.h"

#include <sys/statvfs.h>

#include <algorithm>
#include <memory>
#include <random>
#include <utility>

#include "scull/io/hub/checksum.h"
#include "scull/io/hub/waiting.h"

namespace scull::hub {
namespace {

// Null where the file system has no locks.
absl::StatusOr<std::unique_ptr<FileLock>> WaitForLock(const Cache& cache, const ListedFile& file,
                                                      const HubOptions& options) {
  for (;;) {
    absl::StatusOr<std::unique_ptr<FileLock>> lock = cache.LockBlob(file);
    if (absl::IsUnimplemented(lock.status())) return std::unique_ptr<FileLock>();
    if (!absl::IsAborted(lock.status())) return lock;
    SCULL_RETURN_IF_ERROR(Pause(std::chrono::milliseconds(50), options));
  }
}

// Refuses at once what would fill the disk. A file system that reports no size passes.
absl::Status CheckRoom(const std::string& folder, uint64_t bytes) {
  struct statvfs disk = {};
  if (statvfs(folder.c_str(), &disk) != 0 || disk.f_blocks == 0) return absl::OkStatus();
  const uint64_t room = uint64_t{disk.f_bavail} * disk.f_frsize;
  if (bytes <= room) return absl::OkStatus();
  return absl::ResourceExhaustedError(
      Text("the disk is too full: ", bytes, " more bytes are needed, and it has room for ", room));
}

// The download of one file's contents into the file `partial`, which may hold their start already.
struct Download {
  // Succeeds only if `partial` then has the right checksum.
  absl::Status Run() {
    SCULL_RETURN_IF_ERROR(LoadChecksums());
    for (bool may_start_again = true;; may_start_again = false) {
      SCULL_RETURN_IF_ERROR(Fill());
      SCULL_ASSIGN_OR_RETURN(const bool matches, MatchesChecksum(partial, file, options));
      if (matches) return absl::OkStatus();
      SCULL_RETURN_IF_ERROR(options.files->Remove(partial));
      // What an earlier try left may have been the bad part, so a whole copy gets one chance.
      if (!has_resumed || !may_start_again) {
        return absl::DataLossError(
            Text("what arrived does not have the checksum that the hub lists (", file.blob_name(),
                 "), and was discarded; try again, and suspect any proxy or mirror on the way"));
      }
    }
  }

  absl::Status Fill() {
    uint64_t furthest = 0;
    const auto got_further = [&] {
      return std::exchange(furthest, std::max(furthest, size)) < size;
    };
    return WithRetries(options.retries, options, [this] { return TryToFill(); }, got_further);
  }

  absl::Status TryToFill() {
    size = options.files->Stat(partial).value_or(FileInfo{}).size;
    SCULL_RETURN_IF_ERROR(size > file.size ? StartAgain() : Open(WriteMode::kAppend));
    has_resumed = size > 0;
    SCULL_RETURN_IF_ERROR(CheckRoom(ParentPath(partial), file.size - size));
    Report();
    if (size < file.size) SCULL_RETURN_IF_ERROR(RequestTheRest());
    if (size < file.size) {
      return absl::UnavailableError(
          Text("the connection was cut after ", size, " of ", file.size, " bytes"));
    }
    SCULL_RETURN_IF_ERROR(output->Sync());
    return output->Close();
  }

  absl::Status RequestTheRest() {
    bool is_first_piece = true;
    const BodySink sink = [&](const HttpResponse& response, std::string_view piece) {
      if (std::exchange(is_first_piece, false)) SCULL_RETURN_IF_ERROR(AlignWith(response));
      return Append(piece);
    };
    absl::Status status = client.GetFile(commit, path, size, sink);
    if (!absl::IsOutOfRange(status)) return status;
    SCULL_RETURN_IF_ERROR(StartAgain());
    return absl::UnavailableError("the server did not send the part that was asked for");
  }

  // Makes the end of `partial` the place where this response's body belongs.
  absl::Status AlignWith(const HttpResponse& response) {
    if (response.status == 200) return size == 0 ? absl::OkStatus() : StartAgain();
    if (response.content_range.starts_with(Text("bytes ", size, "-"))) return absl::OkStatus();
    return absl::OutOfRangeError("it is another part of the file");
  }

  absl::Status Append(std::string_view piece) {
    if (piece.size() > file.size - size) {
      SCULL_RETURN_IF_ERROR(options.files->Remove(partial));
      return absl::DataLossError(
          Text("the server sent more than the ", file.size, " bytes that the hub lists"));
    }
    SCULL_RETURN_IF_ERROR(output->Append(piece));
    size += piece.size();
    Report();
    return absl::OkStatus();
  }

  absl::Status StartAgain() {
    size = 0;
    has_resumed = false;
    return Open(WriteMode::kTruncate);
  }

  absl::Status Open(WriteMode mode) {
    SCULL_ASSIGN_OR_RETURN(output, options.files->OpenForWrite(partial, mode));
    return absl::OkStatus();
  }

  void Report() const {
    if (options.on_progress) options.on_progress({path, size, file.size});
  }

  const std::string& commit;
  const std::string& path;
  const ListedFile& file;
  const std::string& partial;
  Client& client;
  const HubOptions& options;

  std::unique_ptr<WritableFile> output;
  // The bytes in `partial`, and whether they came from more than one response.
  uint64_t size = 0;
  bool has_resumed = false;
};

}  // namespace

absl::Status AddToSnapshot(const std::string& commit, const std::string& path,
                           const ListedFile& file, Client& client, const Cache& cache,
                           const HubOptions& options) {
  SCULL_RETURN_IF_ERROR(cache.MakeFolders(commit));
  SCULL_ASSIGN_OR_RETURN(const auto lock, WaitForLock(cache, file, options));
  if (cache.HasInSnapshot(commit, path, file)) return absl::OkStatus();
  if (!cache.HasBlob(file)) {
    // With no lock, a partial file cannot be shared, so it gets a name that nobody will resume.
    const std::string blob = cache.BlobPath(file);
    const std::string partial =
        Text(blob, lock == nullptr ? Text(".", std::random_device()()) : "", ".incomplete");
    const absl::Status status = Download{commit, path, file, partial, client, options}.Run();
    if (!status.ok()) {
      const bool is_empty = options.files->Stat(partial).value_or(FileInfo{}).size == 0;
      if (lock == nullptr || is_empty) options.files->Remove(partial).IgnoreError();
      return status;
    }
    SCULL_RETURN_IF_ERROR(options.files->Rename(partial, blob));
  }
  return cache.Link(commit, path, file);
}

}  // namespace scull::hub
