// FetchHubModel: decides between the cache and the hub, and completes a snapshot.
#include <optional>
#include <utility>

#include "scull/io/hub/cache.h"
#include "scull/io/hub/client.h"
#include "scull/io/hub/download.h"
#include "scull/io/hub/hub.h"
#include "scull/io/hub/names.h"
#include "scull/io/hub/needed_files.h"

namespace scull {
namespace hub {
namespace {

struct Commit {
  std::string name;
  Listing listing;
  bool is_listing_cached = false;
};

absl::Status WithEnding(const absl::Status& status, std::string_view ending) {
  return {status.code(), Text(status.message(), ending)};
}

// The records of a cache only serve later fetches, so one that cannot be written is still of use.
absl::Status UnlessReadOnly(const absl::Status& status) {
  return absl::IsPermissionDenied(status) ? absl::OkStatus() : status;
}

// Whether the hub answered and said no, as opposed to being out of reach.
bool IsRefusal(const absl::Status& status) {
  return absl::IsNotFound(status) || absl::IsPermissionDenied(status) ||
         absl::IsUnauthenticated(status) || absl::IsInvalidArgument(status);
}

class Fetch {
 public:
  Fetch(const ModelName& model, const HubOptions& options)
      : model_(model),
        options_(options),
        cache_(options.cache_folder, model.repository, *options.files),
        client_(model, options) {}

  absl::StatusOr<std::string> Run() {
    absl::StatusOr<std::string> cached = CachedSnapshot();
    if (options_.offline) {
      if (cached.ok()) return cached;
      return absl::FailedPreconditionError(
          Text("HF_HUB_OFFLINE forbids downloading, and ", cached.status().message()));
    }
    // A pinned commit whose listing is cached needs no request. With a copy to fall back on, a
    // hub that is out of reach is not worth waiting for.
    const absl::StatusOr<Commit> commit = LookUp(cached.ok() ? 0 : options_.retries);
    if (commit.ok()) return Complete(*commit);

    const absl::Status& failure = commit.status();
    if (absl::IsCancelled(failure)) return failure;
    if (IsRefusal(failure)) {
      return WithEnding(failure, cached.ok() ? "; HF_HUB_OFFLINE=1 would use the cached copy" : "");
    }
    if (cached.ok()) return cached;
    return WithEnding(failure, Text("; ", cached.status().message()));
  }

 private:
  // The folder of the revision as it was last fetched, if it has all that Scull needs.
  absl::StatusOr<std::string> CachedSnapshot() const {
    const std::optional<std::string> commit = cache_.ReadRef(model_.revision);
    const std::string folder = commit ? cache_.SnapshotFolder(*commit) : "";
    if (!commit || !options_.files->Stat(folder).ok()) {
      return absl::NotFoundError(Text("it is not in the cache at ", options_.cache_folder));
    }
    // huggingface_hub keeps no listing when it fetches single files. Those that are there must
    // then be taken for all that the repository has.
    const std::optional<Listing> listing = cache_.ReadListing(*commit);
    const auto has = [&](const std::string& path) {
      return listing ? listing->contains(path) : options_.files->Stat(JoinPath(folder, path)).ok();
    };
    const auto check = [&](const std::string& path) {
      if (!listing || cache_.HasInSnapshot(*commit, path, listing->at(path))) {
        return absl::OkStatus();
      }
      return absl::NotFoundError(Text(path, " is missing or damaged"));
    };
    SCULL_RETURN_IF_ERROR(WithContext(ObtainNeededFiles({has, check}, folder, *options_.files),
                                      Text("the cached copy at ", folder, " is incomplete")));
    return folder;
  }

  absl::StatusOr<Commit> LookUp(int retries) {
    SCULL_ASSIGN_OR_RETURN(const std::string name, client_.FindCommit(retries));
    if (std::optional<Listing> listing = cache_.ReadListing(name)) {
      return Commit{name, *std::move(listing), /*is_listing_cached=*/true};
    }
    SCULL_ASSIGN_OR_RETURN(Listing listing, client_.ListFiles(name, retries));
    return Commit{name, std::move(listing)};
  }

  // Downloads what the commit's snapshot lacks, and returns its folder.
  absl::StatusOr<std::string> Complete(const Commit& commit) {
    const std::string folder = cache_.SnapshotFolder(commit.name);
    bool is_listing_cached = commit.is_listing_cached;
    const auto has = [&](const std::string& path) { return commit.listing.contains(path); };
    const auto obtain = [&](const std::string& path) -> absl::Status {
      // The listing comes before any file, so that a half-made snapshot is known for one. It waits
      // until here so that a repository of no use leaves nothing in the cache.
      if (!std::exchange(is_listing_cached, true)) {
        SCULL_RETURN_IF_ERROR(UnlessReadOnly(cache_.WriteListing(commit.name, commit.listing)));
      }
      const ListedFile& file = commit.listing.at(path);
      if (cache_.HasInSnapshot(commit.name, path, file)) return absl::OkStatus();
      return WithContext(AddToSnapshot(commit.name, path, file, client_, cache_, options_), path);
    };
    SCULL_RETURN_IF_ERROR(ObtainNeededFiles({has, obtain}, folder, *options_.files));
    // The ref comes last, so that an update that fails leaves the older snapshot in use.
    SCULL_RETURN_IF_ERROR(UnlessReadOnly(cache_.WriteRef(model_.revision, commit.name)));
    return folder;
  }

  const ModelName& model_;
  const HubOptions& options_;
  const Cache cache_;
  Client client_;
};

absl::StatusOr<std::string> FetchModel(const std::string& name, const HubOptions& options) {
  SCULL_ASSIGN_OR_RETURN(const ModelName model, ParseModelName(name));
  if (options.cache_folder.empty()) {
    return InvalidArgument("there is no folder for the cache; set HF_HOME or HOME");
  }
  absl::StatusOr<std::string> folder = Fetch(model, options).Run();
  if (!absl::IsResourceExhausted(folder.status())) return folder;
  return WithEnding(folder.status(), Text("; make room in ", options.cache_folder,
                                          ", or set HF_HUB_CACHE to a folder on another disk"));
}

}  // namespace
}  // namespace hub

absl::StatusOr<std::string> FetchHubModel(const std::string& name, const HubOptions& options) {
  absl::StatusOr<std::string> folder = hub::FetchModel(name, options);
  if (!folder.ok()) return WithContext(folder.status(), name);
  return folder;
}

}  // namespace scull
