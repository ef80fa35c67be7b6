#include "scull/estimator/config/record/fixed_part.h"

#include <algorithm>

#include "scull/estimator/identity/run_identity.h"
#include "scull/estimator/settings/declared_settings.h"
#include "scull/io/bytes/running_checksum.h"

namespace scull {
namespace {

constexpr char kAnyFile[] = "a file";

ConfigNode WithoutChangeableKeys(ConfigNode config) {
  for (const std::string& path : ChangeableKeys(config)) MakeNodeAt(config, path).Replace({});
  return config;
}

void Normalize(ConfigNode& node) {
  if (node.is_path) node.Set(kAnyFile);
  // An override has given options to a bare name, which YAML could not hold beside them.
  if (node.is_map() && !node.text.empty() && node["type"].is_null())
    node.Child("type").Set(node.text);
  for (ConfigNode& child : node.children) Normalize(child);
}

void DropDefaults(ConfigNode& node) {
  std::erase_if(node.children, [](const ConfigNode& child) { return child.is_default; });
  for (ConfigNode& child : node.children) DropDefaults(child);
}

// So that 1e-3 and 0.001 are the same.
std::string CanonicalText(const ConfigNode& scalar) {
  if (const absl::StatusOr<int64_t> whole = scalar.AsInt(); whole.ok()) return Text(*whole);
  const absl::StatusOr<double> number = scalar.AsDouble();
  return number.ok() ? Text(*number) : scalar.text;
}

void AddSettings(const ConfigNode& node, const std::string& path, Settings& settings) {
  if (node.is_scalar()) settings[path] = CanonicalText(node);
  for (size_t i = 0; i < node.children.size(); ++i) {
    const ConfigNode& child = node.children[i];
    const std::string name = node.is_list() ? Text(i) : child.key;
    const std::string below = name == "type" ? path : Text(path, ".", name);
    AddSettings(child, path.empty() ? name : below, settings);
  }
}

absl::Status AddContent(const std::string& path, FileSystem& files, RunningChecksum& sum) {
  constexpr uint64_t kPieceBytes = 1 << 20;
  SCULL_ASSIGN_OR_RETURN(const auto file, files.OpenForRead(path));
  std::string piece;
  for (uint64_t offset = 0; offset < file->size(); offset += kPieceBytes) {
    piece.resize(std::min(kPieceBytes, file->size() - offset));
    SCULL_RETURN_IF_ERROR(file->ReadAt(offset, std::as_writable_bytes(std::span(piece))));
    sum.Add(piece);
  }
  return {};
}

void CollectFiles(const ConfigNode& node, Settings& named) {
  if (node.is_path) named[node.path] = node.text;
  for (const ConfigNode& child : node.children) CollectFiles(child, named);
}

}  // namespace

std::string ColumnNamesChecksum(std::vector<std::string> columns) {
  std::ranges::sort(columns);
  RunningChecksum sum;
  for (const std::string& column : columns) sum.Add(column);
  return AsChecksum(sum.ToText());
}

std::vector<std::string> IndirectSettings(bool has_preprocessing) {
  if (!has_preprocessing) return {"data.validation", "data.stratify"};
  return {"data.validation",    "data.stratify",
          "data.columns",       "data.column_order",
          "data.standardize",   "data.classes",
          "data.positive",      "data.keep",
          "data.ignore",        "data.csv.",
          "data.image.size",    "data.image.channels",
          "data.image.stretch", "data.image.normalize",
          "data.image.mean",    "data.image.std",
          "data.missing",       "data.preprocessing",
          "data.split"};
}

bool IsWithin(std::string_view setting, std::string_view path) {
  return setting == path || setting.starts_with(Text(path, "."));
}

std::vector<std::string> ChangeableKeys(const ConfigNode& config) {
  std::vector<std::string> paths = {"data.train", "data.eval", "data.allow_changed_columns",
                                    "metrics", "export"};
  // The Estimator compares a warm start itself, by its weights.
  for (const ConfigNode& key : config["run"].children) {
    if (!IsIdentityKey(Text("run.", key.key))) paths.push_back(Text("run.", key.key));
  }
  return paths;
}

ConfigNode FixedPart(ConfigNode config) {
  config = WithoutChangeableKeys(std::move(config));
  Normalize(config);
  return config;
}

ConfigNode ExplicitPart(ConfigNode config) {
  config = FixedPart(std::move(config));
  DropDefaults(config);
  return config;
}

Settings SettingsOf(const ConfigNode& part) {
  Settings settings;
  AddSettings(part, "", settings);
  if (const std::vector<ConfigNode>& columns = part["data"]["columns"].children; !columns.empty()) {
    RunningChecksum order;
    for (const ConfigNode& column : columns) {
      if (!column.is_null()) order.Add(column.key);
    }
    settings[kColumnOrderSetting] = AsChecksum(order.ToText());
  }
  return settings;
}

Settings FilesOfFixedPart(const ConfigNode& config) {
  Settings named;
  CollectFiles(WithoutChangeableKeys(config), named);
  return named;
}

absl::StatusOr<std::string> FileChecksum(const std::vector<std::string>& paths, FileSystem& files) {
  RunningChecksum sum;
  for (const std::string& path : paths) SCULL_RETURN_IF_ERROR(AddContent(path, files, sum));
  return AsChecksum(sum.ToText());
}

absl::StatusOr<Settings> FileSettings(const ConfigNode& config,
                                      const std::vector<std::string>& model_files,
                                      FileSystem& files) {
  Settings settings;
  for (const auto& [key, named] : FilesOfFixedPart(config)) {
    SCULL_ASSIGN_OR_RETURN(
        settings[key],
        FileChecksum(IsWithin(key, "model") ? model_files : std::vector{named}, files));
  }
  return settings;
}

}  // namespace scull
