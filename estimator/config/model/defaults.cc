// This file chooses the network, the optimizer, the length and the held-out rows of a job that
// leaves them out. A resumed run takes them from its checkpoint, so they may change between
// releases.
#include <algorithm>
#include <array>
#include <cmath>

#include "absl/strings/ascii.h"
#include "scull/estimator/config/data/data.h"
#include "scull/estimator/config/model/objective.h"
#include "scull/estimator/config/model/table_recipe.h"
#include "scull/estimator/config/syntax/yaml.h"
#include "scull/estimator/config/tasks/fine_tuning.h"
#include "scull/estimator/preprocessed.h"

namespace scull {
namespace {

// A run lasts the fewest epochs. On a table or images with no import it gets more, up to the most,
// to come near that many steps.
constexpr int64_t kFewestEpochs = 10, kMostEpochs = 200, kFewestSteps = 2000;
// Between two evaluations, training reads at least this many rows for each row that they read.
constexpr int64_t kTrainedRowsPerEvaluatedRow = 2;

// The recipe holds out a tenth of the rows. Of a small table it takes up to a fifth, to come near
// kWantedHeldOutRows, and of a tiny one none.
constexpr double kLeastHeldOutShare = 0.1, kMostHeldOutShare = 0.2;
constexpr double kWantedHeldOutRows = 80;
constexpr int64_t kFewestRowsToHoldOut = 50;
// It stops after this share of the run's evaluations with no gain.
constexpr double kPatienceShare = 0.3;
constexpr int64_t kLeastPatience = 5;

// Two convolutions halve the image, and the rest see ever more of it.
std::string MaskLayers() {
  std::string layers;
  for (const auto& [channels, stride, dilation] : std::initializer_list<std::array<int, 3>>{
           {32, 2, 1}, {64, 2, 1}, {64, 1, 2}, {64, 1, 4}, {64, 1, 8}, {64, 1, 1}}) {
    layers +=
        Text("{type: conv2d, channels: ", channels, ", kernel: 3, padding: ", dilation,
             ", dilation: ", dilation, ", stride: ", stride, ", bias: false}, batch_norm, relu, ");
  }
  return layers;
}

std::string ImageLayers() {
  std::string layers;
  for (const int channels : {32, 64, 128}) {
    layers += Text("{type: conv2d, channels: ", channels,
                   ", kernel: 3, padding: 1, stride: 2, bias: false}, batch_norm, relu, ");
  }
  return layers + "{type: adaptive_avg_pool2d, size: 4}, flatten, {type: dropout, rate: 0.2}";
}

// The config must have its length.
int64_t StepsInRun(const ConfigNode& config, const JobData& data) {
  const ConfigNode& run = config["run"];
  if (!run["max_steps"].is_null()) return *run["max_steps"].AsInt();
  return *run["epochs"].AsInt() * StepsInEpoch(config, data);
}

// Fills in the batch size, the length and the optimizer that suit the default network.
absl::Status InferTableTraining(const TableTask& task, ConfigNode& config, JobData& data) {
  if (ConfigNode& size = config.Child("data").Child("batch_size"); size.is_default)
    size.Set(Text(TableBatchSize(task)));
  if (ConfigNode& run = config.Child("run"); run["max_steps"].is_null() && run["epochs"].is_null())
    run.Child("epochs").Set(Text(TableEpochs(task)));
  data.notes.push_back(Text("optimizer: adamw for ", StepsInRun(config, data), " steps of ",
                            config["data"]["batch_size"].text, " rows (the default for a table)"));
  const std::string yaml = TableOptimizer(task, StepsInEpoch(config, data));
  return SetDefaultOptimizer(yaml, config);
}

absl::Status InferTableNetwork(int64_t outputs, bool predicts_classes, ConfigNode& config,
                               JobData& data) {
  const std::vector<Field>& fields = data.train->fields();
  const auto numbers = std::ranges::find(fields, kNumbersField, &Field::name);
  const TableTask task{.rows = *data.train->row_count(),
                       .ranked_numbers = numbers == fields.end() ? 0 : numbers->row_dims[0],
                       .outputs = outputs,
                       .predicts_classes = predicts_classes};
  data.notes.emplace_back("model.layers: the default network for a table ('scull init' prints it)");
  ConfigNode& model = config.Child("model");
  if (!model["average_members"].is_null() && !model["average_members"].AsBool().value_or(true)) {
    return model["average_members"].Error(
        "cannot be false for the default network, which has members; remove it, or give "
        "model.layers");
  }
  if (model["average_members"].is_null()) model.Child("average_members").Set("true");
  SCULL_RETURN_IF_ERROR(SetYaml(model.Child("layers"), TableLayers(task)));
  return FollowsRecipe(config) ? InferTableTraining(task, config, data) : absl::OkStatus();
}

// The type of the job's only loss; empty if it names none, or several.
std::string LossTypeOf(const ConfigNode& config) {
  const ConfigNode& loss = config["loss"];
  const bool lists_one = loss.is_list() && loss.children.size() == 1;
  return absl::AsciiStrToLower((lists_one ? loss.children[0] : loss).TypeName());
}

// The default networks give logits, which some losses do not read.
void AddActivationForLoss(ConfigNode& config) {
  const std::string loss = LossTypeOf(config);
  ConfigNode& layers = config.Child("model").Child("layers");
  if (loss == "nll") layers.Append().Set("log_softmax");
  if (loss == "cross_entropy") layers.Append().Set("softmax");
  if (loss == "binary_cross_entropy") layers.Append().Set("sigmoid");
}

absl::Status InferNetwork(ConfigNode& config, JobData& data) {
  const std::vector<Column>& features = data.preprocessing->features;
  const std::vector<Column>& labels = data.preprocessing->labels;
  const std::string loss = LossTypeOf(config);
  ConfigNode& model = config.Child("model");
  if (labels.empty()) return config["data"].Error("needs 'label', the column with the target");
  const int64_t images = std::ranges::count(features, ColumnType::kImage, &Column::type);
  const int64_t class_labels = std::ranges::count(labels, ColumnType::kCategory, &Column::type);
  if (images > 0 && features.size() > 1)
    return model.Error("needs 'layers': there is no default for images beside other columns");
  if (labels[0].type == ColumnType::kWordLabels)
    return model.Error("needs 'import' or 'layers': there is no default for the labels of words");
  const int64_t tags = std::ssize(
      TagNames(*data.preprocessing, labels.size() == 1 ? labels[0].field : kLabelsField));
  const bool are_numbers =
      std::ranges::count(labels, ColumnType::kNumber, &Column::type) == std::ssize(labels);
  if (labels.size() > 1 && tags == 0 && !are_numbers)
    return model.Error(
        "needs 'layers', and a list of losses: there is no default for classes beside other "
        "labels, unless all are numbers or all are yes or no");
  int64_t outputs = class_labels > 0 ? std::ssize(labels[0].vocabulary) : std::ssize(labels);
  if (IsBinaryLoss(loss)) outputs = 1;
  if (data.preprocessing->forecast) outputs = data.preprocessing->forecast->horizon;
  if (tags > 0) outputs = tags;
  if (images == 0) return InferTableNetwork(outputs, !are_numbers, config, data);
  if (labels[0].type == ColumnType::kMask) {
    data.notes.emplace_back(
        "model.layers: six convolutions (the default; 'scull init' prints them)");
    return SetYaml(model.Child("layers"),
                   Text("[", MaskLayers(), "{type: conv2d, name: head, kernel: 1, channels: ",
                        labels[0].vocabulary.size(), "}]"));
  }
  data.notes.emplace_back(
      "model.layers: three convolutions (the default; 'scull init' prints them)");
  return SetYaml(model.Child("layers"),
                 Text("[", ImageLayers(), ", {type: linear, name: head, units: ", outputs, "}]"));
}

// Whether the held-out rows' share of all classes but the commonest is less than one row. The best
// step on them would be one that always predicts the commonest.
bool HoldsOutOneClass(const JobData& data) {
  if (data.held_out == nullptr || data.preprocessing->labels.size() != 1 ||
      data.class_counts.size() != 1)
    return false;
  const int64_t rows = *data.train->row_count();
  const int64_t rare_rows = rows - std::ranges::max(data.class_counts.begin()->second);
  return rare_rows * *data.held_out->row_count() < rows;
}

void InferBestKey(ConfigNode& config, const char* key, const std::string& value) {
  ConfigNode& node = config.Child("export").Child("best").Child(key);
  if (node.is_null() || node.is_default) node.Set(value);
}

}  // namespace

int64_t StepsInEpoch(const ConfigNode& config, const JobData& data) {
  const int64_t batch_size = *config["data"]["batch_size"].AsInt();
  const int64_t batches = (*data.train->row_count() - 1) / batch_size + 1;
  const int64_t accumulate = config["optimizer"]["accumulate"].AsInt().value_or(1);
  return std::max<int64_t>(1, batches / std::max<int64_t>(1, accumulate));
}

int64_t EvaluatedRows(const JobData& data) {
  int64_t rows = data.held_out != nullptr ? data.held_out->row_count().value_or(0) : 0;
  for (const NamedDataset& set : data.evals) {
    // A lone data.eval is left for the end where rows are held out.
    if (data.held_out == nullptr || !set.name.empty()) rows += set.data->row_count().value_or(0);
  }
  return rows;
}

absl::Status SetDefaultOptimizer(const std::string& yaml, ConfigNode& config) {
  ConfigNode& optimizer = config.Child("optimizer");
  const std::vector<ConfigNode> given = optimizer.children;
  SCULL_RETURN_IF_ERROR(SetYaml(optimizer, yaml));
  for (const ConfigNode& option : given) {
    if (!option.is_null()) optimizer.Child(option.key).Replace(option);
  }
  return {};
}

bool FollowsRecipe(const ConfigNode& config) {
  const ConfigNode& model = config["model"];
  const bool names_optimizer =
      config["optimizer"].is_list() || !config["optimizer"].TypeName().empty();
  return !names_optimizer && model["program"].is_null();
}

void InferHeldOutShare(ConfigNode& config, int64_t rows) {
  const ConfigNode& data = config["data"];
  const int64_t fewest =
      config["model"]["import"].is_null() ? kFewestRowsToHoldOut : kFewestRowsToJudgeBy;
  if (!data["validation"].is_null() || !data["eval"].is_null() || rows < fewest) return;
  const double wanted = std::round(100 * kWantedHeldOutRows / static_cast<double>(rows)) / 100;
  const double share = std::clamp(wanted, kLeastHeldOutShare, kMostHeldOutShare);
  config.Child("data").Child("validation").Set(Text(share));
}

absl::Status InferTraining(ConfigNode& config, JobData& data, const ImportedModel* imported,
                           bool has_adapter) {
  // Adam's usual rate would wreck a Hugging Face model, so that gets its recipe on tensors too.
  const bool is_raw = data.preprocessing.has_value();
  if (imported != nullptr) {
    const bool is_tuned = imported->IsPretrained() && (is_raw || imported->folder() != nullptr);
    return is_tuned && FollowsRecipe(config) ? InferFineTuning(config, data, *imported, has_adapter)
                                             : absl::OkStatus();
  }
  const ConfigNode& model = config["model"];
  if (!is_raw || !model["layers"].is_null() || !model["program"].is_null()) return {};
  SCULL_RETURN_IF_ERROR(InferNetwork(config, data));
  AddActivationForLoss(config);
  return {};
}

void InferLength(ConfigNode& config, JobData& data) {
  const int64_t batch_size = *config["data"]["batch_size"].AsInt();
  const int64_t accumulate =
      std::max<int64_t>(1, config["optimizer"]["accumulate"].AsInt().value_or(1));
  const int64_t steps_in_epoch = StepsInEpoch(config, data);
  const bool is_raw = data.preprocessing.has_value();
  const bool follows_rows = is_raw && config["model"]["import"].is_null();

  ConfigNode& run = config.Child("run");
  if (run["max_steps"].is_null() && run["epochs"].is_null()) {
    // Small data needs more epochs.
    const int64_t epochs =
        follows_rows ? std::clamp(kFewestSteps / steps_in_epoch, kFewestEpochs, kMostEpochs)
                     : kFewestEpochs;
    run.Child("epochs").Set(Text(epochs));
    data.notes.push_back(Text("run.epochs: ", epochs, " (the default",
                              follows_rows ? " for this many rows" : "", ")"));
  }
  // A fixed interval would make an epoch's time grow with the square of the rows.
  if (ConfigNode& interval = run.Child("eval_steps"); interval.is_default) {
    const int64_t affordable =
        kTrainedRowsPerEvaluatedRow * EvaluatedRows(data) / batch_size / accumulate;
    interval.Set(Text(std::max(*interval.AsInt(), std::min(affordable, steps_in_epoch))));
  }
  // The usual intervals would pass a small table by.
  for (const char* key : {"log_steps", "eval_steps"}) {
    ConfigNode& interval = run.Child(key);
    if (is_raw && interval.is_default)
      interval.Set(Text(std::min(*interval.AsInt(), steps_in_epoch)));
  }
}

void InferBestAsFinal(ConfigNode& config, JobData& data, const std::string& metric) {
  if (data.held_out == nullptr && data.evals.empty()) return;
  InferBestKey(config, "metric", metric);
  InferBestKey(config, "is_final", "true");
  if (const ConfigNode& best = config["export"]["best"];
      best["is_final"].AsBool().value_or(false)) {
    data.notes.push_back(Text("the step with the best ", best["metric"].text, " on ",
                              data.held_out != nullptr ? "the held-out rows" : "data.eval",
                              " as the final model"));
  }
}

void InferStopping(ConfigNode& config, JobData& data, bool gave_length) {
  if (!data.preprocessing || (data.held_out == nullptr && data.evals.empty())) return;
  if (HoldsOutOneClass(data)) {
    data.notes.emplace_back(
        "no early stopping by default, as the rarer classes have too few rows to judge a step by");
    return;
  }
  const int64_t interval = *config["run"]["eval_steps"].AsInt();
  const int64_t evaluations = interval == 0 ? 0 : StepsInRun(config, data) / interval;
  // Fine-tuning is short, and gains most as its learning rate falls at the end.
  const bool is_tuned = !config["model"]["import"].is_null();
  InferBestAsFinal(config, data, is_tuned ? FineTuningMetric(config, data) : kLossMetric);
  const auto patience = static_cast<int64_t>(kPatienceShare * static_cast<double>(evaluations));
  if (!gave_length && !is_tuned && evaluations > 0)
    InferBestKey(config, "patience", Text(std::max(kLeastPatience, patience)));
}

}  // namespace scull
