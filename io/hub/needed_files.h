// Chooses the files of a repository that Scull reads.
#pragma once

#include <functional>
#include <string>

#include "scull/framework/file_system.h"
#include "scull/framework/status.h"

namespace scull::hub {

// Where a repository's files come from: the hub, or the cache alone.
struct FileSource {
  std::function<bool(const std::string& path)> has;
  // Puts a file that the repository has into the snapshot's folder, unless it is there already.
  std::function<absl::Status(const std::string& path)> obtain;
};

// Obtains each file that Scull needs, the weights last. Some files name others, and those are read
// from `snapshot`. It asks only for safe paths, and for none if the repository is of no use.
absl::Status ObtainNeededFiles(const FileSource& source, const std::string& snapshot,
                               FileSystem& files);

}  // namespace scull::hub
