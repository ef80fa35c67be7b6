// The files of a repository at one commit, as the hub lists them and as the cache keeps that list.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>

#include "scull/framework/status.h"

namespace scull::hub {

// The most bytes of a listing, or of any other JSON, that are read into memory.
inline constexpr uint64_t kMostJsonBytes = 32 << 20;

struct ListedFile {
  // The checksum of the contents, which is also their name in the cache.
  const std::string& blob_name() const { return sha256.empty() ? git_sha1 : sha256; }

  uint64_t size = 0;
  // Of a file in Git LFS, this covers only the pointer that git holds in its place.
  std::string git_sha1;
  // Empty unless the file is in Git LFS.
  std::string sha256;
  // Only passed on to huggingface_hub, which downloads faster with it.
  std::string xet_hash;
};

// By path. The checksums are well formed, but the paths are whatever the server said.
using Listing = std::map<std::string, ListedFile>;

// The commit in the hub's description of a revision.
absl::StatusOr<std::string> ParseCommit(std::string_view json);

// One page of the hub's listing. PermissionDenied if the hub has hidden the checksums, as it does
// from those who may not download a gated model.
absl::StatusOr<Listing> ParseListingPage(std::string_view json);

// The address of the next page in a Link header, or "" if there is none.
std::string NextPage(std::string_view link);

// huggingface_hub's form of a listing on disk.
std::string ToStoredListing(const Listing& listing);
absl::StatusOr<Listing> ParseStoredListing(std::string_view json);

}  // namespace scull::hub
