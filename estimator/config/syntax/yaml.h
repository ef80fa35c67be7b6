// These functions parse YAML or JSON text into a config's tree, and print a tree as YAML. Nothing
// else in Scull knows the YAML library.
#pragma once

#include <string>

#include "scull/estimator/config/syntax/node.h"

namespace scull {

inline constexpr size_t kMaxConfigBytes = size_t{1} << 20;
// A config that Scull has resolved lists every column and every option, so it may be far longer.
inline constexpr size_t kMaxStoredConfigBytes = 64 * kMaxConfigBytes;
inline constexpr size_t kMaxConfigDepth = 64;

// Reads one document in UTF-8 or UTF-16, with aliases and merge keys expanded. Places are
// "file:line".
absl::StatusOr<ConfigNode> ParseYamlFile(std::string text, const std::string& file);
// Reads the value of an override. Every node has the one place and counts as overridden.
absl::StatusOr<ConfigNode> ParseYamlValue(const std::string& text, const std::string& place);

// Reads what ToYaml wrote. Places are "name:line".
absl::StatusOr<ConfigNode> ParseStoredYaml(const std::string& text, const std::string& name);

// Leaves null values out.
std::string ToYaml(const ConfigNode& root);

// Makes `node` the list or the map that `yaml` writes.
absl::Status SetYaml(ConfigNode& node, const std::string& yaml);

}  // namespace scull
