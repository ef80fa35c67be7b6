// Stands in for the downloader in a build with SCULL_WITH_HUB off.
#include "scull/io/hub/hub.h"

namespace scull {

absl::StatusOr<std::string> FetchHubModel(const std::string& name, const HubOptions&) {
  return absl::UnimplementedError(
      Text(name, ": cannot download it: this Scull was built with SCULL_WITH_HUB=OFF; ",
           "download the model some other way, and give its folder"));
}

}  // namespace scull
