// Internal. Reading a config and checking it against config.proto.
#pragma once

#include <string>
#include <vector>

#include "scull/estimator/config/node.h"
#include "scull/framework/file_system.h"

namespace scull {

// In the result every key that the schema knows has the right type and range, defaults are filled
// in and paths are absolute. What the catalogue's tables decide is still unchecked.
absl::StatusOr<ConfigNode> ReadConfig(const std::string& path,
                                      const std::vector<std::string>& overrides, FileSystem& files);

}  // namespace scull
