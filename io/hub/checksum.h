// The checksums by which the hub names files, by way of OpenSSL's libcrypto.
#pragma once

#include <string>

#include "scull/io/hub/hub.h"
#include "scull/io/hub/listing.h"

namespace scull::hub {

// Loads libcrypto, so that its absence can be reported before a long download and not after it.
absl::Status LoadChecksums();

// Whether the file at `path` has the contents that `file` describes.
absl::StatusOr<bool> MatchesChecksum(const std::string& path, const ListedFile& file,
                                     const HubOptions& options);

}  // namespace scull::hub
