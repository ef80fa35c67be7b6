// Some keys of a config, such as the number of epochs, may change when a run is resumed. The rest
// is its fixed part. These functions take that part, and flatten it into settings that can be
// compared with a checkpoint's.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "scull/estimator/config/syntax/node.h"
#include "scull/framework/file_system.h"

namespace scull {

// The values of a config, by a path such as "optimizer.learning_rate". The path of a `type` is that
// of its map, so a bare name and {type: name} give the same setting.
using Settings = std::map<std::string, std::string>;

// The setting that says in which order data.columns lists its columns.
inline constexpr char kColumnOrderSetting[] = "data.columns (their order)";
// The setting that says which columns the training table has.
inline constexpr char kColumnNamesSetting[] = "data.columns (those of the table)";
std::string ColumnNamesChecksum(std::vector<std::string> columns);

// The settings that act only through the data, for RunDescription::indirect.
std::vector<std::string> IndirectSettings(bool has_preprocessing);

// Whether `setting` is `path` or lies below it.
bool IsWithin(std::string_view setting, std::string_view path);

// The keys that may change while a run stays the same: its length, its intervals, where it
// runs and what it reports. The files of its data are among them, as their content is compared.
std::vector<std::string> ChangeableKeys(const ConfigNode& config);

// The config without its changeable keys. Every file's name is replaced by the same word.
ConfigNode FixedPart(ConfigNode config);
// The fixed part as the user gave it, without the defaults that the schema filled in.
ConfigNode ExplicitPart(ConfigNode config);

Settings SettingsOf(const ConfigNode& part);
// The name of each file that is outside the changeable keys.
Settings FilesOfFixedPart(const ConfigNode& config);

// A checksum of the content of these files, in turn.
absl::StatusOr<std::string> FileChecksum(const std::vector<std::string>& paths, FileSystem& files);

// A checksum of the content of each file that the fixed part of `config` names. A key of `model`
// may lead to several files, so it counts all of `model_files`, which were read to load the model.
absl::StatusOr<Settings> FileSettings(const ConfigNode& config,
                                      const std::vector<std::string>& model_files,
                                      FileSystem& files);

}  // namespace scull
