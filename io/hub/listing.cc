#include "scull/io/hub/listing.h"

#include <algorithm>

#include "scull/io/hub/json.h"
#include "scull/io/hub/names.h"

namespace scull::hub {
namespace {

constexpr int kStoredVersion = 1;

absl::Status MalformedListing() {
  return absl::DataLossError("the list of its files is malformed");
}

// `sha256` is null for a file that is not in Git LFS.
absl::StatusOr<ListedFile> CheckedFile(const Json& size, const Json& git_sha1, const Json& sha256,
                                       const Json& xet_hash) {
  if (!size.is_number_unsigned()) return MalformedListing();
  ListedFile file{size.get<uint64_t>(), StringOf(git_sha1), StringOf(sha256), StringOf(xet_hash)};
  if (!IsSha1(file.git_sha1) || !(sha256.is_null() || IsSha256(file.sha256)))
    return MalformedListing();
  if (!IsSha256(file.xet_hash)) file.xet_hash.clear();
  return file;
}

}  // namespace

absl::StatusOr<std::string> ParseCommit(std::string_view json) {
  std::string commit = StringOf(Member(ParseJson(json), "sha"));
  if (!IsSha1(commit)) return absl::DataLossError("the answer names no commit");
  return commit;
}

absl::StatusOr<Listing> ParseListingPage(std::string_view json) {
  const Json entries = ParseJson(json);
  if (!entries.is_array()) return MalformedListing();
  Listing listing;
  for (const Json& entry : entries) {
    if (StringOf(Member(entry, "type")) != "file") continue;
    const std::string path = StringOf(Member(entry, "path"));
    if (path.empty()) return MalformedListing();
    const Json& sha256 = Member(Member(entry, "lfs"), "oid");
    const Json& xet_hash = Member(entry, "xetHash");
    if (StringOf(sha256).starts_with('*') || StringOf(xet_hash).starts_with('*')) {
      return absl::PermissionDeniedError("the checksums of its files are hidden");
    }
    SCULL_ASSIGN_OR_RETURN(
        listing[path], CheckedFile(Member(entry, "size"), Member(entry, "oid"), sha256, xet_hash));
  }
  return listing;
}

// The header looks like this: <https://host/a>; rel="prev", <https://host/c>; rel="next"
std::string NextPage(std::string_view link) {
  constexpr size_t kNone = std::string_view::npos;
  const size_t relation = std::min(link.find("rel=\"next\""), link.find("rel=next"));
  if (relation == kNone) return "";
  const size_t open = link.rfind('<', relation), close = link.rfind('>', relation);
  if (open == kNone || close == kNone || close < open) return "";
  return std::string(link.substr(open + 1, close - open - 1));
}

std::string ToStoredListing(const Listing& listing) {
  Json stored = {{"format_version", kStoredVersion}, {"files", Json::object()}};
  for (const auto& [path, file] : listing) {
    Json& entry = stored["files"][path];
    entry["size"] = file.size;
    entry["blob_id"] = file.git_sha1;
    if (!file.sha256.empty()) {
      entry["lfs_sha256"] = file.sha256;
      entry["lfs_size"] = file.size;
    }
    if (!file.xet_hash.empty()) entry["xet_hash"] = file.xet_hash;
  }
  return stored.dump(1, ' ', /*ensure_ascii=*/true, Json::error_handler_t::replace);
}

absl::StatusOr<Listing> ParseStoredListing(std::string_view json) {
  const Json stored = ParseJson(json);
  const Json& files = Member(stored, "files");
  if (Member(stored, "format_version") != kStoredVersion || !files.is_object())
    return MalformedListing();
  Listing listing;
  for (const auto& [path, entry] : files.items()) {
    SCULL_ASSIGN_OR_RETURN(listing[path],
                           CheckedFile(Member(entry, "size"), Member(entry, "blob_id"),
                                       Member(entry, "lfs_sha256"), Member(entry, "xet_hash")));
  }
  return listing;
}

}  // namespace scull::hub
