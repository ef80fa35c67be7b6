// These functions read a config and check it against its schema, which is config.proto together
// with the settings that run_config.h declares.
#pragma once

#include <string>
#include <vector>

#include "scull/estimator/config/syntax/node.h"
#include "scull/framework/file_system.h"

namespace scull {

// In the result every key that the schema knows has the right type and range, defaults are filled
// in and paths are absolute. What the catalogue's tables decide is still unchecked.
absl::StatusOr<ConfigNode> ReadConfig(const std::string& path,
                                      const std::vector<std::string>& overrides, FileSystem& files);

// Does the same to a config that is already parsed. Its relative paths start at `folder`.
absl::Status CheckConfig(const std::string& folder, ConfigNode& root);

}  // namespace scull
