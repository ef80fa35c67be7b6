// One repository's part of the cache, in huggingface_hub's layout:
//
//   models--OWNER--NAME/blobs/CHECKSUM           a file's contents
//   models--OWNER--NAME/snapshots/COMMIT/PATH    a relative link to a blob
//   models--OWNER--NAME/refs/REVISION            the commit that a branch or a tag last meant
//   models--OWNER--NAME/trees/COMMIT.json        the listing of all the commit's files
//   .locks/models--OWNER--NAME/CHECKSUM.lock     held by whoever writes or links that blob
#pragma once

#include <memory>
#include <optional>
#include <string>

#include "scull/framework/file_system.h"
#include "scull/io/hub/listing.h"

namespace scull::hub {

// Every name that it is given must have passed the checks of names.h.
class Cache {
 public:
  Cache(const std::string& root, const std::string& repository, FileSystem& files);

  std::string SnapshotFolder(const std::string& commit) const;
  std::string BlobPath(const ListedFile& file) const;

  // Whether it is there, with the right size. Contents are checked only as they are downloaded.
  bool HasBlob(const ListedFile& file) const;
  bool HasInSnapshot(const std::string& commit, const std::string& path,
                     const ListedFile& file) const;

  // A record that is damaged counts as missing. A commit is its own revision, and has no ref.
  std::optional<std::string> ReadRef(const std::string& revision) const;
  std::optional<Listing> ReadListing(const std::string& commit) const;
  absl::Status WriteRef(const std::string& revision, const std::string& commit) const;
  absl::Status WriteListing(const std::string& commit, const Listing& listing) const;

  // Makes the folders that LockBlob and a download write in.
  absl::Status MakeFolders(const std::string& commit) const;
  // Never waits, and fails as FileSystem::Lock does.
  absl::StatusOr<std::unique_ptr<FileLock>> LockBlob(const ListedFile& file) const;
  // Makes `path` in the snapshot lead to the blob. Where there are no links, it moves the blob.
  absl::Status Link(const std::string& commit, const std::string& path,
                    const ListedFile& file) const;

 private:
  std::string RefPath(const std::string& revision) const;
  std::string ListingPath(const std::string& commit) const;
  bool HasFile(const std::string& path, uint64_t size) const;
  absl::Status Write(const std::string& path, const std::string& contents) const;

  std::string root_;
  std::string folder_;
  std::string locks_;
  FileSystem& files_;
};

}  // namespace scull::hub
