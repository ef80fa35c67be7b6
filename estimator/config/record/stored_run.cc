#include "scull/estimator/config/record/stored_run.h"

#include "scull/estimator/config/syntax/schema.h"
#include "scull/estimator/config/syntax/yaml.h"
#include "scull/estimator/settings/declared_settings.h"

namespace scull {
namespace {

using Record = std::map<std::string, std::string>;

// The entries of a record. All but the last are YAML.
constexpr char kSaid[] = "said";
constexpr char kResolved[] = "resolved";
constexpr char kInferredFree[] = "inferred";
constexpr char kFiles[] = "files";
constexpr char kPreprocessing[] = "preprocessing";

// The changeable keys whose inferred values decide where a run ends, and which model is its best.
constexpr const char* kInferredChangeableKeys[] = {"run.epochs",           "run.log_steps",
                                                   "run.eval_steps",       "export",
                                                   "export.best.patience", "export.best.is_final"};

// The section to take from the new config when `setting` has been edited. It is "" if the edit
// makes the inferred values of the other sections invalid.
std::string IndependentPartOf(const std::string& setting) {
  for (const char* path : {"optimizer", "loss", "data.validation", "data.stratify", "data.split"}) {
    if (IsWithin(setting, path)) return path;
  }
  return IsIdentityKey(setting) ? setting : "";
}

// Where Scull chose the optimizer, an edit of one option leaves the others as they were inferred.
// Returns that option's path, or "" if the edit is of another kind.
std::string OptionOfInferredOptimizer(const std::string& setting, const StoredRun& run,
                                      const ConfigNode& config) {
  const ConfigNode& optimizer = config["optimizer"];
  if (run.explicit_settings.contains("optimizer") || !optimizer.TypeName().empty()) return "";
  for (const ConfigNode& option : optimizer.children) {
    const std::string path = Text("optimizer.", option.key);
    if (IsWithin(setting, path)) return path;
  }
  return "";
}

absl::StatusOr<ConfigNode> ParseEntry(const Record& record, const char* name) {
  const auto entry = record.find(name);
  if (entry == record.end())
    return absl::DataLossError(Text("the run's record lacks '", name, "'"));
  return ParseStoredYaml(entry->second, "the checkpoint's config");
}

bool LeavesOut(const ConfigNode& config, std::string_view path) {
  if (path == "run.epochs" && !config["run"]["max_steps"].is_null()) return false;
  const ConfigNode& node = NodeAt(config, path);
  return node.is_null() || node.is_default;
}

// Copies the node at `path` from one config into another.
void Take(const ConfigNode& from, std::string_view path, ConfigNode& into) {
  MakeNodeAt(into, path).Replace(NodeAt(from, path));
}

}  // namespace

bool IsRecordOfJob(const Record& record) { return record.contains(kResolved); }

absl::StatusOr<StoredRun> ParseRecord(Record record) {
  StoredRun run;
  SCULL_ASSIGN_OR_RETURN(const ConfigNode said, ParseEntry(record, kSaid));
  run.explicit_settings = SettingsOf(said);
  SCULL_ASSIGN_OR_RETURN(run.resolved, ParseEntry(record, kResolved));
  SCULL_ASSIGN_OR_RETURN(run.inferred_changeable, ParseEntry(record, kInferredFree));
  SCULL_ASSIGN_OR_RETURN(const ConfigNode files, ParseEntry(record, kFiles));
  run.files = SettingsOf(files);
  if (record.contains(kPreprocessing)) {
    SCULL_ASSIGN_OR_RETURN(run.preprocessing, ParsePreprocessing(record.at(kPreprocessing)));
  }
  run.record = std::move(record);
  return run;
}

Edits EditsSince(const StoredRun& run, const ConfigNode& config) {
  const Settings now = SettingsOf(ExplicitPart(config));
  const Settings resolved = SettingsOf(run.resolved);
  const auto has = [](const Settings& settings, const std::string& name, const std::string& value) {
    const auto found = settings.find(name);
    return found != settings.end() && found->second == value;
  };
  Edits edits;
  for (const auto& [name, value] : now) {
    if (has(run.explicit_settings, name, value) || has(resolved, name, value)) continue;
    edits.now[name] = value;
    edits.before[name] = resolved.contains(name) ? resolved.at(name) : "";
  }
  for (const auto& [name, value] : run.explicit_settings) {
    // A resolved config has a list where the short one said, for example, "balanced".
    if (!now.contains(name) && !now.contains(name + ".0")) edits.before[name] = value;
  }
  return edits;
}

absl::StatusOr<std::optional<ConfigNode>> Continued(const StoredRun& run,
                                                    const ConfigNode& config) {
  ConfigNode continued = run.resolved;
  for (const auto& [name, value] : EditsSince(run, config).before) {
    std::string part = OptionOfInferredOptimizer(name, run, config);
    if (part.empty()) part = IndependentPartOf(name);
    if (part.empty()) return std::nullopt;
    Take(config, part, continued);
  }
  // The record holds no file's name, as the files may have moved.
  for (const auto& [path, file] : FilesOfFixedPart(config)) Take(config, path, continued);
  for (const std::string& path : ChangeableKeys(config)) Take(config, path, continued);
  for (const char* path : kInferredChangeableKeys) {
    if (LeavesOut(config, path) && !NodeAt(run.inferred_changeable, path).is_null())
      Take(run.inferred_changeable, path, continued);
  }
  SCULL_RETURN_IF_ERROR(CheckConfig("", continued));
  return continued;
}

Record RecordOf(const ConfigNode& config, const ConfigNode& resolved,
                const std::optional<Preprocessing>& preprocessing, const Settings& files,
                const StoredRun* unedited) {
  Record record = {{kSaid, ToYaml(ExplicitPart(config))}, {kResolved, ToYaml(FixedPart(resolved))}};
  if (preprocessing) record[kPreprocessing] = ToJson(*preprocessing);
  if (unedited != nullptr && !unedited->record.empty()) record = unedited->record;

  ConfigNode inferred{.kind = ConfigNode::Kind::kMap}, checksums = inferred;
  for (const char* path : kInferredChangeableKeys) {
    if (LeavesOut(config, path) && !NodeAt(resolved, path).is_null())
      Take(resolved, path, inferred);
  }
  for (const auto& [name, checksum] : files) checksums.Child(name).Set(checksum);
  record[kInferredFree] = ToYaml(inferred);
  record[kFiles] = ToYaml(checksums);
  return record;
}

absl::StatusOr<Settings> SettingsOfRecord(const Record& record) {
  SCULL_ASSIGN_OR_RETURN(const ConfigNode resolved, ParseEntry(record, kResolved));
  SCULL_ASSIGN_OR_RETURN(const ConfigNode files, ParseEntry(record, kFiles));
  Settings settings = SettingsOf(files);
  settings.merge(SettingsOf(resolved));
  return settings;
}

}  // namespace scull
