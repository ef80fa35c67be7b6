#include "scull/estimator/identity/run_identity.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "absl/strings/str_cat.h"
#include "scull/estimator/identity/program_description.h"
#include "scull/estimator/settings/declared_settings.h"
#include "scull/estimator/step/built_model.h"
#include "scull/framework/transforms.h"
#include "scull/io/bytes/running_checksum.h"
#include "scull/io/data/preprocessing.h"

namespace scull {
namespace {

using Json = nlohmann::json;
using Settings = std::map<std::string, std::string>;

// Keys of a checkpoint's state.
constexpr char kSettingsKey[] = "run.settings";
constexpr char kIdKey[] = "run.id";
constexpr char kFirstRowsKey[] = "run.first_rows";
constexpr std::string_view kRecordPrefix = "run.record.";
constexpr char kPredictProgramKey[] = "model.fingerprint";
constexpr char kPreprocessingChecksumKey[] = "model.preprocessing";
// Only in checkpoints with no identity: "800 rows, shuffled by seed 0", or "in order".
constexpr char kOrderKey[] = "dataset.order";

// Names of settings, as users see them.
constexpr char kModel[] = "model";
constexpr char kData[] = "the training data";
constexpr char kFitted[] = "what was fitted to the data";
constexpr char kWarmStart[] = "warm_start, or the weights that it names";
constexpr char kDerivatives[] = "the derivatives in the loss";
constexpr char kSchedule[] = "the learning rate's schedule";
constexpr char kScheduleLength[] = "the length that the schedule was made for";

constexpr std::string_view kChecksumMark = "checksum ";

std::string ValueOf(const Settings& settings, const std::string& name) {
  const auto found = settings.find(name);
  return found == settings.end() ? "" : found->second;
}

std::string ToJson(const Settings& settings) {
  return Json(settings).dump(-1, ' ', /*ensure_ascii=*/false, Json::error_handler_t::replace);
}

Settings ParseSettings(const std::string& text) {
  const Json parsed = Json::parse(text, nullptr, /*allow_exceptions=*/false);
  Settings settings;
  for (const auto& [name, value] : parsed.items()) {
    if (value.is_string()) settings[name] = value;
  }
  return settings;
}

Settings OfModelOnly(Settings settings) {
  std::erase_if(settings, [](const auto& setting) {
    return setting.first != kModel && !setting.first.starts_with(Text(kModel, "."));
  });
  return settings;
}

bool HasOtherPreprocessing(const CheckpointState& stored, const RunConfig& config) {
  const std::string before = ValueOf(stored, kPreprocessingChecksumKey);
  const std::string now = PreprocessingOf(config.model_info);
  return !before.empty() && !now.empty() && before != now;
}

// True also if the checkpoint does not say, as one that a Trainer saved does not.
bool HasSameProgram(const CheckpointState& stored, const Program& predict) {
  const std::string before = ValueOf(stored, kPredictProgramKey);
  return before.empty() || before == Text(predict.fingerprint());
}

std::string DataSetting(const Dataset& train, const DataFingerprint& data) {
  return AsChecksum(Text(data.checksum, " ", train.row_count().value_or(0)));
}

absl::StatusOr<std::string> FirstLearningRate(const Trainer& trainer) {
  const Program& train = trainer.program(Mode::kTrain);
  std::vector<std::string> optimizers = OptimizersOf(train);
  std::ranges::sort(optimizers);
  std::string text;
  for (const std::string& optimizer : optimizers) {
    const std::string name = LearningRateNameOf(optimizer);
    SCULL_ASSIGN_OR_RETURN(const Program rate, Prune(train, {name}));
    SCULL_ASSIGN_OR_RETURN(const Checkpoint start, trainer.ToCheckpoint());
    const Scope state(start.tensors);
    SCULL_ASSIGN_OR_RETURN(const auto rates, trainer.executor().Run(rate, {}, {name}, state));
    if (!text.empty()) text += ", ";
    absl::StrAppend(&text, rates[0].At(0));  // Six digits, on which all machines agree.
    if (!optimizer.empty()) text += Text(" for '", optimizer, "'");
  }
  return text;
}

}  // namespace

absl::StatusOr<RunIdentity> RunIdentity::Of(const ModelFunction& model, const Trainer& trainer,
                                            const RunConfig& config, const Dataset& train,
                                            const DataFingerprint& data) {
  RunIdentity identity(trainer, config, train);
  identity.settings_ = config.description.settings;
  Settings& settings = identity.settings_;
  if (settings.empty()) SCULL_RETURN_IF_ERROR(identity.DescribeModel(model));
  AddIdentitySettings(config, settings);
  settings[kData] = DataSetting(train, data);
  if (!config.warm_start.from.empty()) {
    const absl::StatusOr<std::string> source = WarmStartChecksum(config.warm_start, *config.files);
    settings[kWarmStart] = AsChecksum(source.value_or(""));
  }
  settings = ParseSettings(ToJson(settings));  // As a checkpoint will give them back.

  // The id leaves out what follows from the run's length, since that may change.
  Settings at_any_length = settings;
  at_any_length.erase(kSchedule);
  at_any_length.erase(kScheduleLength);
  identity.id_ = Checksum(ToJson(at_any_length));

  if (!data.is_complete) identity.first_rows_.emplace();
  // No rank sees whole batches, but data that they all read can be read once more.
  if (!data.is_complete && config.ranks != nullptr && config.ranks->size() > 1) {
    SCULL_ASSIGN_OR_RETURN(identity.first_rows_,
                           FirstRows::Read(train, TrainingBatches(config), FirstRows::kMostRows));
  }
  return identity;
}

absl::Status RunIdentity::DescribeModel(const ModelFunction& model) {
  BuiltModel train{trainer_->startup_program(), trainer_->program(Mode::kTrain)};
  // Sharing a batch among ranks or parts adds ops, but leaves the run the same.
  if (trainer_->batch_parts() > 1 || (config_->ranks != nullptr && config_->ranks->size() > 1)) {
    const TrainerOptions undivided{.seed = config_->seed, .ops = config_->ops};
    SCULL_ASSIGN_OR_RETURN(train, BuildModel(model, train_->fields(), Mode::kTrain, undivided));
  }
  const TrainingDescription training = DescribeTraining(train.startup, train.main);
  settings_[kModel] = AsChecksum(DescribePredictions(trainer_->program(Mode::kPredict)));
  settings_["the loss, or the model in training"] = AsChecksum(training.loss);
  if (!training.derivatives.empty()) settings_[kDerivatives] = AsChecksum(training.derivatives);
  settings_["the optimizer"] = AsChecksum(training.optimizer);
  settings_["the initial weights"] = AsChecksum(training.initializers);
  SCULL_ASSIGN_OR_RETURN(settings_["the first learning rate"], FirstLearningRate(*trainer_));
  if (training.schedule.empty()) return {};
  settings_[kSchedule] = AsChecksum(training.schedule);
  settings_[kScheduleLength] = Text(TotalSteps(*config_, *train_).value_or(0));
  return {};
}

absl::StatusOr<std::vector<std::string>> RunIdentity::Continue(const CheckpointState& stored) {
  id_ = ValueOf(stored, kIdKey);
  if (!HasIdentity(stored)) return ChangesSinceUnidentified(stored);
  Settings before = ParseSettings(stored.at(kSettingsKey));

  // The weights that the run started from are not needed again, so they may be gone.
  if (ValueOf(settings_, kWarmStart) == AsChecksum("") && before.contains(kWarmStart))
    settings_[kWarmStart] = before[kWarmStart];
  // The run's length is free, and a schedule may be made from it.
  if (before.contains(kSchedule) && settings_.contains(kSchedule)) {
    if (before[kScheduleLength] != settings_[kScheduleLength])
      before[kSchedule] = settings_[kSchedule];
    before[kScheduleLength] = settings_[kScheduleLength];
  }
  Settings now = settings_;
  // A checkpoint that does not describe its derivatives is compared without them.
  if (!before.contains(kDerivatives)) now.erase(kDerivatives);
  const bool has_same_data =
      before[kData] == now[kData] && !HasOtherPreprocessing(stored, *config_);
  const auto does_not_count = [&](const auto& setting) {
    const auto starts_it = [&](const std::string& start) {
      return setting.first.starts_with(start);
    };
    return setting.first == kScheduleLength ||
           (has_same_data && std::ranges::any_of(config_->description.indirect, starts_it));
  };
  std::erase_if(before, does_not_count);
  std::erase_if(now, does_not_count);

  SCULL_ASSIGN_OR_RETURN(const bool has_other_rows, HasOtherFirstRows(stored));
  std::vector<std::string> changes = ChangedSettings(before, now);
  if (has_other_rows && changes.empty()) changes.emplace_back(kData);
  if (HasOtherPreprocessing(stored, *config_)) changes.emplace_back(kFitted);
  return changes;
}

// A checkpoint with no identity has its predict program's fingerprint, a checksum of its
// preprocessing and the order of its data, or none of them.
std::vector<std::string> RunIdentity::ChangesSinceUnidentified(
    const CheckpointState& stored) const {
  const std::optional<std::vector<std::string>>& known = config_->description.known_changes;
  std::vector<std::string> changes = known.value_or(std::vector<std::string>());
  if (!known && !HasSameProgram(stored, trainer_->program(Mode::kPredict)))
    changes.emplace_back(kModel);
  if (HasOtherPreprocessing(stored, *config_)) changes.push_back(Text(kData, ", or ", kFitted));
  const std::optional<int64_t> rows = train_->row_count();
  const std::string order =
      Text(rows ? Text(*rows, " rows, ") : "",
           config_->shuffle ? Text("shuffled by seed ", config_->seed) : "in order");
  if (stored.contains(kOrderKey) && stored.at(kOrderKey) != order)
    changes.push_back(Text(kData, ": ", stored.at(kOrderKey), "; now ", order));
  return changes;
}

// Reads as many rows again as the checkpoint's checksum covers, and continues from that reading.
absl::StatusOr<bool> RunIdentity::HasOtherFirstRows(const CheckpointState& stored) {
  const FirstRows before = FirstRows::Parse(ValueOf(stored, kFirstRowsKey));
  if (!first_rows_ || before.rows() == 0) return false;
  const auto read = [&] {
    return FirstRows::Read(*train_, TrainingBatches(*config_), before.rows());
  };
  SCULL_ASSIGN_OR_RETURN(const FirstRows now, read());
  first_rows_ = now;
  if (now.ToText() == before.ToText()) return false;
  // Rows that come out differently at each reading, as random ones do, prove nothing.
  SCULL_ASSIGN_OR_RETURN(const FirstRows again, read());
  return again.ToText() == now.ToText();
}

void RunIdentity::Trained(const Batch& batch, int64_t start) {
  if (first_rows_) first_rows_->Offer(batch, start);
}

void RunIdentity::AddTo(CheckpointState& state) const {
  state[kSettingsKey] = ToJson(settings_);
  state[kIdKey] = id_;
  if (first_rows_) state[kFirstRowsKey] = first_rows_->ToText();
  for (const auto& [name, text] : config_->description.record)
    state[Text(kRecordPrefix, name)] = text;
  state[kPredictProgramKey] = Text(trainer_->program(Mode::kPredict).fingerprint());
  if (const std::string fitted = PreprocessingOf(config_->model_info); !fitted.empty())
    state[kPreprocessingChecksumKey] = fitted;
}

std::vector<std::string> ModelChanges(const CheckpointState& stored, const RunConfig& config,
                                      const Program& predict) {
  if (HasOtherPreprocessing(stored, config)) {
    std::vector<std::string> changes;
    if (HasIdentity(stored))
      changes =
          ChangedSettings(ParseSettings(stored.at(kSettingsKey)), config.description.settings);
    std::erase_if(changes, [](const std::string& change) { return !change.starts_with("data."); });
    changes.emplace_back(kFitted);
    return changes;
  }
  if (HasSameProgram(stored, predict)) return {};
  const RunDescription& described = config.description;
  if (!HasIdentity(stored)) {
    std::vector<std::string> changes =
        described.known_changes.value_or(std::vector<std::string>{kModel});
    std::erase_if(changes, [](const std::string& change) { return !change.starts_with(kModel); });
    return changes;
  }
  Settings now = OfModelOnly(described.settings);
  if (described.settings.empty()) now[kModel] = AsChecksum(DescribePredictions(predict));
  return ChangedSettings(OfModelOnly(ParseSettings(stored.at(kSettingsKey))), now);
}

std::string SettingIn(const CheckpointState& stored, const std::string& name) {
  return ValueOf(ParseSettings(ValueOf(stored, kSettingsKey)), name);
}

absl::StatusOr<bool> WasTrainedOn(const CheckpointState& stored, const Dataset& train) {
  if (!HasIdentity(stored)) {
    const std::string order = ValueOf(stored, kOrderKey);
    return order.empty() || order.starts_with(Text(train.row_count().value_or(0), " rows"));
  }
  SCULL_ASSIGN_OR_RETURN(const DataFingerprint data, train.Fingerprint());
  return SettingIn(stored, kData) == DataSetting(train, data);
}

std::map<std::string, std::string> RecordIn(const CheckpointState& stored) {
  std::map<std::string, std::string> record;
  for (const auto& [key, text] : stored) {
    if (key.starts_with(kRecordPrefix)) record[key.substr(kRecordPrefix.size())] = text;
  }
  return record;
}

bool HasIdentity(const CheckpointState& stored) { return stored.contains(kSettingsKey); }

std::vector<std::string> ChangedSettings(const Settings& before, const Settings& now) {
  Settings all = before;
  all.insert(now.begin(), now.end());
  // Those with a value on both sides come first: the others mostly follow from them.
  std::vector<std::string> edited, added_or_removed;
  for (const std::string& name : NamesOf(all)) {
    const std::string old_value = ValueOf(before, name), value = ValueOf(now, name);
    if (old_value == value) continue;
    const auto shown = [](const std::string& text) { return text.empty() ? "not set" : text; };
    const bool is_hidden = old_value.starts_with(kChecksumMark) || value.starts_with(kChecksumMark);
    auto& list = old_value.empty() || value.empty() ? added_or_removed : edited;
    list.push_back(is_hidden ? name : Text(name, ": ", shown(old_value), ", now ", shown(value)));
  }
  edited.insert(edited.end(), added_or_removed.begin(), added_or_removed.end());
  return edited;
}

std::string AsChecksum(const std::string& checksum) { return Text(kChecksumMark, checksum); }

std::string ListOfChanges(const std::vector<std::string>& changes) {
  constexpr size_t kMostShown = 12, kLongestLine = 200;
  std::string text;
  for (size_t i = 0; i < std::min(changes.size(), kMostShown); ++i) {
    const std::string& change = changes[i];
    text +=
        Text("\n  ", change.size() > kLongestLine ? change.substr(0, change.find(": ")) : change);
  }
  if (changes.size() > kMostShown) text += Text("\n  and ", changes.size() - kMostShown, " more");
  return text;
}

std::string PreprocessingOf(const ModelInfo& info) {
  const auto found = info.metadata.find(kPreprocessingKey);
  if (found == info.metadata.end()) return "";
  absl::StatusOr<Preprocessing> fitted = ParsePreprocessing(found->second);
  if (fitted.ok()) {  // No weight depends on the columns that are not used.
    fitted->kept.clear();
    fitted->left_out.clear();
  }
  return Checksum(fitted.ok() ? scull::ToJson(*fitted) : found->second);
}

BatchOptions TrainingBatches(const RunConfig& config) {
  return {.batch_size = config.batch_size,
          .shuffle = config.shuffle,
          .seed = static_cast<uint64_t>(config.seed),
          .epochs = config.epochs,
          .drop_remainder = config.drop_remainder};
}

}  // namespace scull
