#include "scull/estimator/config/tasks/fine_tuning.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/str_format.h"
#include "scull/estimator/config/tasks/folder_task.h"
#include "scull/estimator/config/tasks/task_losses.h"
#include "scull/estimator/metrics/chunk_metrics.h"

namespace scull {
namespace {

constexpr int64_t kBatchRows = 16;
// Losses that compare a batch's rows with one another need more of them.
constexpr int64_t kComparedBatchRows = 32;
// A run comes near this many steps, within the limits on its epochs.
constexpr int64_t kWantedTuningSteps = 400, kFewestTuningEpochs = 3, kMostTuningEpochs = 10;
// A head for segmentation is not fitted first, so it takes longer.
constexpr int64_t kMostEpochsForMasks = 30;
// With fewer rows, batch norm's statistics would only get worse.
constexpr int64_t kFewestRowsForStatistics = 5000;

// A transformer's best rate falls as it gets wider. These are for the width of BERT-base.
constexpr double kUsualEncoderWidth = 768, kTextRate = 5e-5, kVisionTransformerRate = 1e-5;
constexpr double kOtherRate = 1e-4;
constexpr double kImagesForFullRate = 10'000, kLeastShareForImages = 0.1;
// A model that is already trained for its task needs only a few small steps.
constexpr double kShareForTrainedTask = 0.4;
// New layers learn this many times as fast, unless they have been fitted.
constexpr int kNewLayersScale = 30;
// An adapter starts at zero and has few weights, so it learns this many times as fast.
constexpr double kAdapterScale = 10;
// With so great a share in one class, accuracy would favour a model that always predicts it.
constexpr double kMostShareForAccuracy = 0.7;

bool HasFeature(const JobData& data, ColumnType type) {
  return data.preprocessing &&
         std::ranges::count(data.preprocessing->features, type, &Column::type) > 0;
}

bool HasMasks(const JobData& data) {
  return data.preprocessing &&
         std::ranges::count(data.preprocessing->labels, ColumnType::kMask, &Column::type) > 0;
}

// Whether a Hugging Face model has already been trained for the job's task.
bool KnowsTask(const ConfigNode& config, const ImportedModel& model) {
  const ConfigNode& section = config["model"];
  if (model.folder() == nullptr) return false;
  return section["keep_head"].AsBool().value_or(false) ||
         (section["task"].text == ToString(Task::kEmbedding) &&
          model.folder()->task == Task::kEmbedding);
}

// Once its head is fitted, a model of images has little to learn from a few of them. Adam moves its
// weights just as far however small the gradients are, so the rate has to fall with the rows.
double ShareForImages(const JobData& data) {
  if (HasMasks(data)) return 1;
  const double share =
      std::sqrt(static_cast<double>(*data.train->row_count()) / kImagesForFullRate);
  return std::clamp(share, kLeastShareForImages, 1.0);
}

double TuningLearningRate(const ConfigNode& config, const JobData& data,
                          const ImportedModel& model) {
  const FolderTraits* folder = model.folder();
  if (folder == nullptr) {
    if (HasFeature(data, ColumnType::kWordPieces)) return kTextRate;
    const bool is_fitted = config["model"]["fit_head"].AsBool().value_or(false);
    return kOtherRate *
           (is_fitted && HasFeature(data, ColumnType::kImage) ? ShareForImages(data) : 1);
  }
  const double narrowness = std::min(2.0, kUsualEncoderWidth / static_cast<double>(folder->width));
  if (folder->takes_images) {
    const bool is_convolutional = model.ChannelAxisOf(*model.HeadInput()) == ChannelAxis::kFirst;
    return (is_convolutional ? kOtherRate : kVisionTransformerRate * narrowness) *
           ShareForImages(data);
  }
  return kTextRate * narrowness * (KnowsTask(config, model) ? kShareForTrainedTask : 1);
}

// The last layer must be a linear one, and one loss must judge each row by itself.
bool CanFitHead(const ConfigNode& config, const JobData& data) {
  const ConfigNode& model = config["model"];
  const bool has_last_layer =
      !model["head"]["classes"].is_null() || model["keep_head"].AsBool().value_or(false);
  return has_last_layer && model["head"]["layers"].is_null() && model["stem"].is_null() &&
         !model["fake_quant"].AsBool().value_or(false) && !config["loss"].is_list() &&
         !HasLoss(config, IsRankingLoss) && !HasMasks(data);
}

void InferSize(ConfigNode& config, const JobData& data, const ImportedModel& model) {
  const bool compares_rows = HasLoss(config, IsRankingLoss) || HasLoss(config, NeedsNoTarget);
  if (ConfigNode& size = config.Child("data").Child("batch_size"); size.is_default)
    size.Set(Text(compares_rows ? kComparedBatchRows : kBatchRows));
  ConfigNode& run = config.Child("run");
  if (!run["max_steps"].is_null() || !run["epochs"].is_null()) return;
  const int64_t epochs =
      std::clamp(kWantedTuningSteps / StepsInEpoch(config, data), kFewestTuningEpochs,
                 HasMasks(data) ? kMostEpochsForMasks : kMostTuningEpochs);
  run.Child("epochs").Set(Text(KnowsTask(config, model) ? kFewestTuningEpochs : epochs));
}

}  // namespace

absl::Status InferFineTuning(ConfigNode& config, JobData& data, const ImportedModel& model,
                             bool has_adapter) {
  const auto infer = [&](const char* key, const char* reason) {
    if (!config["model"][key].is_null()) return;
    config.Child("model").Child(key).Set("true");
    data.notes.push_back(Text("model.", key, ": true (", reason, ")"));
  };
  const bool is_large = model.folder() != nullptr || HasFeature(data, ColumnType::kImage) ||
                        HasFeature(data, ColumnType::kWordPieces);
  if (is_large) InferSize(config, data, model);
  if (CanFitHead(config, data)) infer("fit_head", "the default for fine-tuning");
  const std::vector<ImportedWeight> weights = model.report().weights;
  if (std::ranges::count(weights, ImportedWeight::Use::kStatistic, &ImportedWeight::use) > 0 &&
      *data.train->row_count() < kFewestRowsForStatistics)
    infer("freeze_statistics", "there are few rows to take them from");

  const ConfigNode& section = config["model"];
  const bool has_own_layers = model.folder() == nullptr || !UsesOwnHead(section) || HasMasks(data);
  const bool is_fast = has_own_layers && !has_adapter && !section["head"]["classes"].is_null() &&
                       !section["fit_head"].AsBool().value_or(false);
  const std::string yaml = Text(
      "{type: adamw, learning_rate: {type: one_cycle, rate: ",
      absl::StrFormat("%.2g",
                      TuningLearningRate(config, data, model) * (has_adapter ? kAdapterScale : 1)),
      ", pct_start: 0.1, anneal: linear}, clip_norm: 1",
      is_fast ? Text(", groups: [{match: \"*head.*\", learning_rate_scale: ", kNewLayersScale, "}]")
              : "",
      "}");
  data.notes.push_back(Text("optimizer: ", yaml, " (the default for fine-tuning)"));
  return SetDefaultOptimizer(yaml, config);
}

std::string FineTuningMetric(const ConfigNode& config, const JobData& data) {
  for (const ConfigNode& metric : config["metrics"].children) {
    const std::string& name = metric["name"].is_null() ? metric.TypeName() : metric["name"].text;
    if (name != kConfusionMetric && name != "mean") return name;
  }
  if (!config["metrics"].is_null() || config["loss"].is_list()) return kLossMetric;
  if (HasLoss(config, IsRankingLoss)) return "ndcg";
  if (HasLoss(config, IsEmbeddingLoss))
    return HasLoss(config, NeedsNoTarget) ? kLossMetric : "spearman";
  if (data.preprocessing->labels.size() != 1) return kLossMetric;
  const Column& label = data.preprocessing->labels[0];
  if (label.type == ColumnType::kMask) return "mean_iou";
  if (label.type == ColumnType::kWordLabels)
    return AreChunkTags(label.vocabulary) ? "chunk_f1" : "accuracy";
  if (label.type != ColumnType::kCategory) return kLossMetric;
  const auto commonest = static_cast<double>(std::ranges::max(data.class_counts.at(label.field)));
  const bool is_even =
      commonest <= kMostShareForAccuracy * static_cast<double>(*data.train->row_count());
  return is_even ? "accuracy" : kLossMetric;
}

}  // namespace scull
