// ApplyOverride changes one value of a config, as an argument such as run.epochs=3 asks.
#include <algorithm>

#include "absl/strings/numbers.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "scull/estimator/config/syntax/node.h"
#include "scull/estimator/config/syntax/yaml.h"

namespace scull {
namespace {

absl::StatusOr<ConfigNode*> ItemOf(ConfigNode& list, const std::string& key) {
  if (size_t index = 0; absl::SimpleAtoi(key, &index) && index < list.children.size()) {
    return &list.children[index];
  }
  for (ConfigNode& item : list.children) {
    if (item["name"].text == key) return &item;
  }
  return InvalidArgument("'", key, "' is neither the name of an item of '", list.key,
                         "' nor an index below ", list.children.size());
}

// Whether the value is YAML. Anything else is taken as typed, so that a path may hold '#', ':' or
// '*'.
bool NeedsParsing(const std::string& value) {
  return value.empty() || value == "null" || value.find_first_of("[{\"'") == 0;
}

}  // namespace

absl::Status ApplyOverride(const std::string& assignment, ConfigNode& root) {
  const std::string place = Text("argument '", assignment, "'");
  const size_t equals = assignment.find('=');
  const std::vector<std::string> keys = absl::StrSplit(
      absl::StrReplaceAll(assignment.substr(0, equals), {{"[", "."}, {"]", ""}}), '.');
  if (equals == std::string::npos || keys.size() > kMaxConfigDepth ||
      std::ranges::count(keys, "") > 0) {
    return InvalidArgument(place, ": expected key.path=value");
  }

  const std::string text = assignment.substr(equals + 1);
  ConfigNode value{.kind = ConfigNode::Kind::kScalar, .text = text};
  if (NeedsParsing(text)) {
    SCULL_ASSIGN_OR_RETURN(value, ParseYamlValue(text, place));
  }

  ConfigNode* node = &root;
  for (const std::string& key : keys) {
    if (node->is_list()) {
      const absl::StatusOr<ConfigNode*> item = ItemOf(*node, key);
      SCULL_RETURN_IF_ERROR(WithContext(item.status(), place));
      node = *item;
    } else {
      node = &node->Child(key);
      if (node->is_null()) {
        node->place = place;
        node->overridden = true;
      }
    }
  }
  value.key = node->key;
  value.place = place;
  value.overridden = true;
  *node = std::move(value);
  return {};
}

}  // namespace scull
