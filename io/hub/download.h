// Brings one file from the hub into the cache.
#pragma once

#include <string>

#include "scull/io/hub/cache.h"
#include "scull/io/hub/client.h"
#include "scull/io/hub/hub.h"
#include "scull/io/hub/listing.h"

namespace scull::hub {

// Puts `path` into the commit's snapshot, and downloads its blob unless the cache has that. It
// waits for any other process that is downloading the same blob. A blob gets its name only once its
// checksum is right, and what a failure leaves is resumed by the next call.
absl::Status AddToSnapshot(const std::string& commit, const std::string& path,
                           const ListedFile& file, Client& client, const Cache& cache,
                           const HubOptions& options);

}  // namespace scull::hub
