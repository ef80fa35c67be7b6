#include "scull/estimator/config/record/unrecorded_run.h"

#include <algorithm>
#include <functional>

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "scull/estimator/config/context.h"
#include "scull/estimator/config/syntax/schema.h"
#include "scull/estimator/config/syntax/yaml.h"
#include "scull/estimator/loop/model_directory.h"

namespace scull {
namespace {

// Only a job on a table or on images had preprocessing.
bool HadRawData(const CheckpointState& state) { return state.contains("model.preprocessing"); }

// The state says, for example, "800 rows, shuffled by seed 0".
int64_t TrainingRows(const CheckpointState& state) {
  const auto order = state.find("dataset.order");
  int64_t rows = 0;
  const bool is_known = order != state.end() &&
                        absl::SimpleAtoi(order->second.substr(0, order->second.find(' ')), &rows);
  return is_known ? rows : 1;
}

// The length and the intervals that release 0.1.0 gave a job which left them out. Its config.yaml
// cannot tell, since it may have been written by a shorter trial run.
ConfigNode DefaultLength(const ConfigNode& resolved, const CheckpointState& state) {
  int64_t epochs = 10, log_steps = 100, eval_steps = 1000;
  if (HadRawData(state)) {
    const int64_t batches = (TrainingRows(state) - 1) / *resolved["data"]["batch_size"].AsInt() + 1;
    const int64_t accumulate = resolved["optimizer"]["accumulate"].AsInt().value_or(1);
    const int64_t steps_in_epoch = std::max<int64_t>(1, batches / std::max<int64_t>(1, accumulate));
    if (resolved["model"]["import"].is_null())
      epochs = std::clamp<int64_t>(2000 / steps_in_epoch, 10, 200);
    log_steps = std::min(log_steps, steps_in_epoch);
    eval_steps = std::min(eval_steps, steps_in_epoch);
  }
  ConfigNode defaults;
  MakeNodeAt(defaults, "run.epochs").Set(Text(epochs));
  MakeNodeAt(defaults, "run.log_steps").Set(Text(log_steps));
  MakeNodeAt(defaults, "run.eval_steps").Set(Text(eval_steps));
  return defaults;
}

// What release 0.1.0 did where a job had no key to say it.
void SpellOutAssumptions(ConfigNode& written, bool had_raw_data) {
  const auto assume = [&written](const char* path, const char* value) {
    if (ConfigNode& node = MakeNodeAt(written, path); node.is_null()) node.Set(value);
  };
  const bool imports = !written["model"]["import"].is_null();
  if (written["model"]["layers"].is_null()) assume("model.free_length", "false");
  if (!written["model"]["head"].is_null()) assume("model.head.layout", "standard");
  if (!had_raw_data) return;
  assume("data.preprocessing", "plain");
  assume("data.column_order", "name");
  assume("data.standardize", "all");
  assume("data.classes", "sorted");
  if (imports) {
    assume("data.image.layout", "channels_first");
    assume("data.image.order", "rgb");
    assume("data.image.stretch", "false");
    assume("data.image.normalize", "unit");
  }
  if (!written["data"]["text"]["vocab"].is_null()) assume("data.text.special_tokens", "bert");
}

// What release 0.1.0 made of the imported file, where today's importer would decide otherwise.
absl::Status SpellOutImport(const ImportedModel& model, const std::string& checkpoints,
                            FileSystem& files, ConfigNode& written) {
  // The checkpoint shows which tensors were trained, and which were tied.
  if (written["model"]["parameters"].is_null()) {
    SCULL_ASSIGN_OR_RETURN(const LatestCheckpoint latest, LoadLatestCheckpoint(checkpoints, files));
    MakeNodeAt(written, "model.parameters")
        .AppendAll(model.ParametersIn(latest.checkpoint.tensors));
  }
  // Release 0.1.0 always took the stored default of an input that has one.
  MakeNodeAt(written, "model.fed").kind = ConfigNode::Kind::kList;

  const ConfigNode& text = written["data"]["text"];
  const std::optional<Type> ids = model.InputType(kTokenIdsField);
  const bool has_length =
      !text["max_length"].is_null() ||
      !written["data"]["columns"][text["column"].text]["max_length"].is_null() ||
      (ids && ids->shape.size() == 2 && ids->shape[1].is_constant());
  if (!text["vocab"].is_null() && !has_length)
    MakeNodeAt(written, "data.text.max_length").Set("128");
  return {};
}

// Release 0.1.0 wrote the run's length into each schedule that left it out. Such a length is
// cleared, so that it follows the run again.
void ClearScheduleLengths(ConfigNode& node, const Settings& explicit_settings) {
  if (node.key == "total_steps" && !explicit_settings.contains(node.path)) node.Replace({});
  for (ConfigNode& child : node.children) ClearScheduleLengths(child, explicit_settings);
}

// Whether release 0.1.0 may have written this setting of config.yaml by itself, for a job like
// `config`. Any other came from the user, and leaving it out now is an edit.
bool MayBeInferred(const std::string& name, const std::string& value, const ConfigNode& written,
                   const ConfigNode& config) {
  static const Settings defaults = {{"run.seed", "0"},
                                    {"data.shuffle", "true"},
                                    {"data.batch_size", "32"},
                                    {"optimizer", "adam"}};
  if (defaults.contains(name) && defaults.at(name) == value) return true;
  for (const char* path : {"data.label", "data.text.lowercase", "data.text.pad_to_batch",
                           "model.head.from", "model.output", kColumnOrderSetting}) {
    if (name == path) return true;
  }
  if (name.starts_with("data.columns."))
    return !name.ends_with(".size") && !name.ends_with(".max_length");
  if (IsWithin(name, "loss")) {
    return value == "mse" || value.ends_with("_cross_entropy") ||
           (absl::StrContains(name, ".class_weights.") &&
            absl::StrContains(ToYaml(config), "balanced"));
  }
  if (IsWithin(name, "optimizer")) {  // The default for fine-tuning.
    return config["optimizer"].is_null() && !written["model"]["import"].is_null() &&
           written["optimizer"]["learning_rate"]["type"].text == "one_cycle";
  }
  if (!IsWithin(name, "model")) return false;
  const std::vector<ConfigNode>& layers = written["model"]["layers"].children;
  const bool is_default_network = config["model"]["layers"].is_null() && !layers.empty() &&
                                  layers.back()["name"].text == "head";
  return (is_default_network && IsWithin(name, "model.layers")) || name.ends_with(".name") ||
         name.ends_with(".input") || absl::StrContains(name, ".arguments.");
}

// What the user of the run must have said, as far as config.yaml and the present job show it.
Settings SaidBefore(const ConfigNode& written, const ConfigNode& config) {
  const Settings before = SettingsOf(FixedPart(written));
  Settings explicit_settings;
  for (const auto& [name, value] : SettingsOf(ExplicitPart(config))) {
    const auto found = before.find(name);
    const bool is_same = found != before.end() && absl::EqualsIgnoreCase(found->second, value);
    const bool was_worked_out = (value == "auto" && found != before.end()) ||
                                (value == "balanced" && before.contains(name + ".0"));
    if (is_same || was_worked_out || name == kColumnOrderSetting) explicit_settings[name] = value;
  }
  for (const auto& [name, value] : before) {
    if (!MayBeInferred(name, value, written, config)) explicit_settings.try_emplace(name, value);
  }
  return explicit_settings;
}

// The checkpoint has no checksums, but config.yaml names the files that the run read. Where they
// are still there, the present job's files can be compared with them.
std::vector<std::string> OtherFiles(const ConfigNode& written, const ConfigNode& config,
                                    FileSystem& files) {
  std::vector<std::string> changes;
  const std::function<void(const ConfigNode&, const ConfigNode&)> compare =
      [&](const ConfigNode& before, const ConfigNode& now) {
        if (before.is_path && now.is_path && before.text != now.text) {
          const absl::StatusOr<std::string> old_content = FileChecksum({before.text}, files);
          if (old_content.ok() && old_content != FileChecksum({now.text}, files))
            changes.push_back(Text(now.path, ": ", before.text, ", now ", now.text));
        }
        for (size_t i = 0; i < std::min(before.children.size(), now.children.size()); ++i)
          compare(before.is_map() ? before[now.children[i].key] : before.children[i],
                  now.children[i]);
      };
  for (const char* path : {"data.train", "model.import", "model.weights", "run.warm_start"})
    compare(NodeAt(written, path), NodeAt(config, path));
  if (written["run"]["warm_start"].is_null() != config["run"]["warm_start"].is_null())
    changes.emplace_back("run.warm_start");
  return changes;
}

// Without config.yaml, all that is known is how release 0.1.0 fitted its data.
absl::StatusOr<std::optional<StoredRun>> RunWithPlainData(const ConfigNode& config,
                                                          const CheckpointState& state) {
  if (!HadRawData(state)) return std::nullopt;
  StoredRun run{.explicit_settings = SettingsOf(ExplicitPart(config)),
                .resolved = FixedPart(config),
                .knows_settings = false};
  if (ConfigNode& node = MakeNodeAt(run.resolved, "data.preprocessing"); node.is_null())
    node.Set("plain");
  return run;
}

}  // namespace

absl::StatusOr<std::optional<StoredRun>> MigrateUnrecordedRun(const ConfigNode& config,
                                                              const CheckpointState& state,
                                                              FileSystem& files) {
  const std::string path = JoinPath(config["run"]["model_dir"].text, kResolvedConfigFile);
  const absl::StatusOr<std::string> text = ReadFile(path, kMaxStoredConfigBytes, files);
  if (!text.ok() || text->find(kResolvedConfigHeader) == std::string::npos)
    return RunWithPlainData(config, state);
  SCULL_ASSIGN_OR_RETURN(ConfigNode written, ParseStoredYaml(*text, path));
  SCULL_RETURN_IF_ERROR(CheckConfig(ParentPath(path), written));
  ClearScheduleLengths(written, SettingsOf(ExplicitPart(config)));
  StoredRun run{.explicit_settings = SaidBefore(written, config),
                .inferred_changeable = DefaultLength(written, state),
                .other_changes = OtherFiles(written, config, files)};

  SpellOutAssumptions(written, HadRawData(state));
  if (!written["model"]["import"].is_null() && !config["model"]["import"].is_null()) {
    SCULL_ASSIGN_OR_RETURN(const ImportedModel model, LoadImport(config["model"], files));
    SCULL_RETURN_IF_ERROR(
        SpellOutImport(model, JoinPath(ParentPath(path), kCheckpointsFolder), files, written));
  }
  SCULL_RETURN_IF_ERROR(CheckConfig(ParentPath(path), written));
  run.resolved = FixedPart(written);
  return run;
}

}  // namespace scull
