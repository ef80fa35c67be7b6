#include "scull/estimator/config/syntax/schema.h"

#include <algorithm>
#include <cmath>
#include <filesystem>

#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "scull/estimator/config/config.pb.h"
#include "scull/estimator/config/keys.h"
#include "scull/estimator/config/syntax/yaml.h"
#include "scull/estimator/settings/declared_settings.h"
#include "scull/estimator/settings/precision.h"
#include "scull/executor/devices.h"
#include "scull/io/hub/hub.h"

namespace scull {
namespace {

using google::protobuf::Descriptor;
using google::protobuf::FieldDescriptor;

// One key of a section, which is a field of config.proto or a setting of run_config.h.
struct Key {
  std::string name;
  FieldDescriptor::CppType type;
  config::Rule rule;
  bool is_alternative = false;
  const Descriptor* message = nullptr;  // Null for a number, a flag or a text.
  bool is_list = false;
  bool is_device = false;
  bool is_precision = false;
  std::string default_text;  // What is filled in where the key is left out; may be empty.
};

FieldDescriptor::CppType TypeOf(const auto*) { return FieldDescriptor::CPPTYPE_INT64; }
FieldDescriptor::CppType TypeOf(const bool*) { return FieldDescriptor::CPPTYPE_BOOL; }
FieldDescriptor::CppType TypeOf(const double*) { return FieldDescriptor::CPPTYPE_DOUBLE; }
FieldDescriptor::CppType TypeOf(const std::string*) { return FieldDescriptor::CPPTYPE_STRING; }
FieldDescriptor::CppType TypeOf(const std::optional<RunPrecision>*) {
  return FieldDescriptor::CPPTYPE_STRING;
}

Key KeyOf(const RunSetting& setting) {
  Key key{.name = setting.key.substr(setting.key.rfind('.') + 1),
          .type = std::visit([](const auto* value) { return TypeOf(value); }, setting.value),
          .is_alternative = setting.is_alternative,
          .is_device = setting.is_device,
          .is_precision = std::holds_alternative<std::optional<RunPrecision>*>(setting.value)};
  key.rule.set_least(setting.config_least.value_or(setting.least.value_or(-HUGE_VAL)));
  key.rule.set_most(setting.config_most.value_or(setting.most.value_or(HUGE_VAL)));
  key.rule.set_path(setting.is_path);
  if (setting.printed == Printed::kAlways)
    key.default_text = setting.config_default.value_or(ValueText(setting));
  return key;
}

// The keys of the section at `path`. A resolved config lists those that were left out in this
// order.
std::vector<Key> KeysOf(const Descriptor& message, const std::string& path) {
  std::vector<Key> keys;
  for (int i = 0; i < message.field_count(); ++i) {
    const FieldDescriptor& field = *message.field(i);
    if (field.message_type() != config::RunSettings::descriptor()) {
      keys.push_back(
          {Text(field.name()), field.cpp_type(), field.options().GetExtension(config::rule),
           field.containing_oneof() != nullptr, field.message_type(), field.is_repeated()});
      continue;
    }
    for (const RunSetting& setting : DefaultSettings()) {
      if (setting.key.starts_with(path + ".")) keys.push_back(KeyOf(setting));
    }
  }
  return keys;
}

absl::Status CheckRange(const ConfigNode& node, double value, const config::Rule& rule) {
  const auto whole = [](double bound) { return static_cast<int64_t>(bound); };
  if (rule.has_least() && value < rule.least()) {
    return node.Expected(Text(whole(rule.least()), " or more"));
  }
  if (rule.has_most() && value > rule.most()) {
    return node.Expected(Text("at most ", whole(rule.most())));
  }
  if (rule.has_below() && value >= rule.below()) {
    return node.Expected(Text("less than ", rule.below()));
  }
  return {};
}

// Refuses two of the alternatives among `keys`, unless an override displaces what the file gave.
absl::Status CheckAlternatives(const std::vector<Key>& keys, ConfigNode& map) {
  ConfigNode* chosen = nullptr;
  for (ConfigNode& value : map.children) {
    if (value.is_null() || !std::ranges::find(keys, value.key, &Key::name)->is_alternative)
      continue;
    if (chosen != nullptr && chosen->overridden == value.overridden) {
      return value.Error("give either this or ", chosen->path, ", not both");
    }
    if (chosen != nullptr && chosen->overridden) {
      value.kind = ConfigNode::Kind::kNull;
      continue;
    }
    if (chosen != nullptr) chosen->kind = ConfigNode::Kind::kNull;
    chosen = &value;
  }
  return {};
}

// Refuses a key that `map` does not take but a section does, and names the place where it belongs.
absl::Status CheckNoKeyIsMisplaced(const std::vector<Key>& keys, const ConfigNode& map) {
  for (const ConfigNode& child : map.children) {
    if (std::ranges::count(keys, child.key, &Key::name) > 0) continue;
    const std::vector<std::string> paths = ConfigKeysNamed(child.key);
    if (paths.empty()) continue;
    return child.Error("unknown key '", child.key, "'; did you mean '",
                       absl::StrJoin(paths, "' or '"), "'?");
  }
  return {};
}

class SchemaChecker {
 public:
  explicit SchemaChecker(std::string config_folder) : config_folder_(std::move(config_folder)) {}

  absl::Status CheckMessage(const Descriptor& message, ConfigNode& node) const {
    const std::vector<Key> keys = KeysOf(message, node.path);
    if (!node.is_map() && !node.is_null())
      return node.Expected(Text("a map with keys such as '", keys[0].name, "'"));
    // Deeper down, a key such as data.text.epochs is less likely to be meant for another section.
    if (node.path.find('.') == std::string::npos)
      SCULL_RETURN_IF_ERROR(CheckNoKeyIsMisplaced(keys, node));
    SCULL_RETURN_IF_ERROR(node.CheckKeys(NamesOf(keys)));
    SCULL_RETURN_IF_ERROR(CheckAlternatives(keys, node));
    for (const Key& key : keys) SCULL_RETURN_IF_ERROR(CheckKey(key, node.Child(key.name)));
    return {};
  }

 private:
  absl::Status CheckKey(const Key& key, ConfigNode& node) const {
    if (node.is_null() && !key.default_text.empty()) {
      node.Set(key.default_text);
      node.is_default = true;
    } else if (node.is_null()) {
      // A section that is left out still has its defaults.
      const bool is_section =
          key.message == config::Run::descriptor() || key.message == config::Data::descriptor();
      if (!is_section) return {};
    }
    if (!key.is_list) return CheckValue(key, node);
    node.WrapInList();
    if (!node.is_list()) return node.Expected("a list");
    for (ConfigNode& item : node.children) SCULL_RETURN_IF_ERROR(CheckValue(key, item));
    return {};
  }

  absl::Status CheckValue(const Key& key, ConfigNode& node) const {
    const config::Rule& rule = key.rule;
    switch (key.type) {
      case FieldDescriptor::CPPTYPE_INT64: {
        SCULL_ASSIGN_OR_RETURN(const int64_t value, node.AsInt());
        return CheckRange(node, static_cast<double>(value), rule);
      }
      case FieldDescriptor::CPPTYPE_DOUBLE: {
        SCULL_ASSIGN_OR_RETURN(const double value, node.AsDouble());
        return CheckRange(node, value, rule);
      }
      case FieldDescriptor::CPPTYPE_BOOL:
        return node.AsBool().status();
      case FieldDescriptor::CPPTYPE_STRING:
        if (rule.verbatim() && node.is_scalar()) return {};
        if (rule.path() || (key.is_device && NamesLibrary(node.text))) return ResolvePath(node);
        if (key.is_precision && !ParsePrecision(node.text).ok())
          return node.Expected("float32 or bfloat16");
        return node.AsString().status();
      default:
        return CheckNested(*key.message, node);
    }
  }

  absl::Status CheckNested(const Descriptor& message, ConfigNode& node) const {
    if (&message == config::Typed::descriptor() || &message == config::FreeMap::descriptor())
      return {};
    if (&message == config::Layers::descriptor()) {
      if (node.is_list() && !node.children.empty()) return {};
      return node.Expected("a list of one or more layers");
    }
    if (&message == config::Names::descriptor()) return CheckNames(node);
    if (&message == config::Sources::descriptor()) return CheckSources(node);
    // `warm_start: PATH` is short for {from: PATH}.
    if (&message == config::Start::descriptor() && !node.text.empty() && node["from"].is_null()) {
      ConfigNode& from = node.Child("from");
      from.Set(node.text);
      from.overridden = node.overridden;
    }
    return &message == config::Files::descriptor() ? CheckFiles(node) : CheckMessage(message, node);
  }

  static absl::Status CheckNames(ConfigNode& node) {
    if (!node.is_list() || node.children.empty()) return node.AsString().status();
    for (const ConfigNode& item : node.children) SCULL_RETURN_IF_ERROR(item.AsString().status());
    if (node.children.size() == 1) node.Set(node.children[0].text);
    return {};
  }

  absl::Status CheckSources(ConfigNode& node) const {
    if (!node.is_list() || node.children.empty()) return CheckFiles(node);
    for (ConfigNode& item : node.children) {
      if (!item.is_map()) {
        SCULL_RETURN_IF_ERROR(ResolvePath(item));
        continue;
      }
      SCULL_RETURN_IF_ERROR(item.CheckKeys({"name", "path"}));
      if (!item["name"].is_null()) SCULL_RETURN_IF_ERROR(item["name"].AsString().status());
      SCULL_RETURN_IF_ERROR(CheckFiles(item.Child("path")));
    }
    return {};
  }

  absl::Status CheckFiles(ConfigNode& node) const {
    if (node.is_scalar()) return ResolvePath(node);
    std::erase_if(node.children, [](const ConfigNode& file) { return file.is_null(); });
    if (node.is_list() || node.children.empty()) return node.Expected("a file or a map of files");
    for (ConfigNode& file : node.children) SCULL_RETURN_IF_ERROR(ResolvePath(file));
    return {};
  }

  absl::Status ResolvePath(ConfigNode& node) const {
    if (!node.AsString().ok()) return node.Expected("a path");
    if (node.path == "model.import" && IsHubName(node.text)) {
      node.is_path = true;  // It names files too, whose contents are part of the run.
      return {};
    }
    if (node.text.starts_with("~/")) return node.Error("'~' is not expanded; give the full path");
    std::error_code error;
    std::filesystem::path resolved;
    // ".." stays, since dropping it with the name before it is wrong after a symbolic link.
    for (const auto& part : std::filesystem::absolute(
             node.overridden ? node.text : JoinPath(config_folder_, node.text), error)) {
      if (part != ".") resolved /= part;
    }
    if (error) return node.Error(error.message());
    node.Set(resolved.string());
    node.is_path = true;
    return {};
  }

  std::string config_folder_;
};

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

// Applies "key.path=value", whose value is YAML. An item of a list is picked by its index or name.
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
  value.place = place;
  value.overridden = true;
  node->Replace(std::move(value));
  return {};
}

}  // namespace

absl::StatusOr<ConfigNode> ReadConfig(const std::string& path,
                                      const std::vector<std::string>& overrides,
                                      FileSystem& files) {
  ConfigNode root{.kind = ConfigNode::Kind::kMap, .place = "the config"};
  if (!path.empty()) {
    SCULL_ASSIGN_OR_RETURN(std::string text, ReadFile(path, kMaxConfigBytes, files));
    SCULL_ASSIGN_OR_RETURN(root, ParseYamlFile(std::move(text), path));
  }
  if (!root.is_map()) return root.Expected("a config: a map with keys such as 'model' and 'data'");
  for (const std::string& assignment : overrides) {
    SCULL_RETURN_IF_ERROR(ApplyOverride(assignment, root));
  }
  SCULL_RETURN_IF_ERROR(CheckConfig(ParentPath(path), root));
  return root;
}

absl::Status CheckConfig(const std::string& folder, ConfigNode& root) {
  AssignPaths(root);
  return SchemaChecker(folder).CheckMessage(*config::Config::descriptor(), root);
}

std::vector<std::string> ConfigKeysIn(const std::string& section) {
  std::vector<Key> keys = KeysOf(*config::Config::descriptor(), "");
  std::string prefix;
  const std::vector<std::string> names = absl::StrSplit(section, '.', absl::SkipEmpty());
  for (const std::string& name : names) {
    const auto key = std::ranges::find(keys, name, &Key::name);
    if (key == keys.end() || key->message == nullptr) return {};
    keys = KeysOf(*key->message, prefix + name);
    prefix += name + ".";
  }
  std::vector<std::string> paths;
  for (const Key& key : keys) {
    const bool has_keys = key.message != nullptr && key.message->field_count() > 0;
    paths.push_back(Text(prefix, key.name, has_keys ? "." : "="));
  }
  return paths;
}

std::vector<std::string> ConfigKeysNamed(const std::string& name) {
  // The schema leaves an optimizer's options to the catalogue, but every optimizer has this one.
  if (name == "learning_rate" || name == "lr") return {"optimizer.learning_rate"};
  std::vector<std::string> paths;
  for (const Key& section : KeysOf(*config::Config::descriptor(), "")) {
    if (section.message != nullptr &&
        std::ranges::count(KeysOf(*section.message, section.name), name, &Key::name) > 0)
      paths.push_back(Text(section.name, ".", name));
  }
  return paths;
}

}  // namespace scull
