// How a language model is trained where its job does not say. A resumed run takes these choices
// from its checkpoint, so they may change between releases.
#include <algorithm>
#include <cmath>

#include "absl/strings/str_format.h"
#include "scull/estimator/config/language/language_job.h"

namespace scull {
namespace {

// The tokens that a step aims at. Little data takes smaller steps, so that it has enough of them.
constexpr int64_t kStepTokens = 1024, kFewestStepTokens = 256;
// A run comes near this many steps, within the limits on its epochs.
constexpr int64_t kWantedLanguageSteps = 200, kFewestLanguageEpochs = 3, kMostLanguageEpochs = 8;
// The best rate falls as a model gets wider, and as its adapter's alpha grows. These are for the
// width of SmolLM2-135M.
constexpr double kUsualDecoderWidth = 576, kUsualAlpha = 32, kFullRate = 1e-4, kLoraRate = 7e-4;
constexpr int64_t kLogSteps = 10;
// Between two evaluations there is an epoch, within these limits. The upper one gives way where
// evaluation would read more than one row for every few that are trained on.
constexpr int64_t kFewestEvalSteps = 10, kMostEvalSteps = 200, kTrainedTextsPerEvaluatedText = 4;

// The mean number of tokens in a row of the training data.
int64_t RowLength(const JobData& data) {
  const std::vector<Field>& fields = data.train->fields();
  const auto ids = std::ranges::find(fields, kTokenIdsField, &Field::name);
  if (ids == fields.end()) return 1;  // That is refused with the model.
  if (!ids->has_any_length()) return std::max<int64_t>(1, ElementCount(ids->row_dims));
  int64_t tokens = 0;
  for (const TokenRow& row : *data.train_tokens) tokens += row.size();
  return tokens / std::ssize(*data.train_tokens);
}

void InferBatchSize(ConfigNode& config, JobData& data) {
  ConfigNode& size = config.Child("data").Child("batch_size");
  if (!size.is_default) return;
  const int64_t length = RowLength(data);
  const int64_t all_rows = *data.train->row_count();
  const auto rows_holding = [&](int64_t tokens) { return (tokens + length - 1) / length; };
  const int64_t for_wanted_steps = all_rows * kMostLanguageEpochs / kWantedLanguageSteps;
  const int64_t rows = std::min(
      all_rows,
      std::clamp(for_wanted_steps, rows_holding(kFewestStepTokens), rows_holding(kStepTokens)));
  size.Set(Text(rows));
  data.notes.push_back(Text("data.batch_size: ", rows, " (about ", rows * length, " tokens)"));
}

double LearningRate(const ImportedModel& imported, const std::optional<LoraOptions>& lora) {
  const double narrowness =
      std::min(2.0, kUsualDecoderWidth / static_cast<double>(imported.folder()->width));
  return lora ? kLoraRate * std::sqrt(narrowness * kUsualAlpha / lora->Alpha())
              : kFullRate * narrowness;
}

absl::Status InferRecipe(ConfigNode& config, JobData& data, double rate) {
  if (ConfigNode& run = config.Child("run");
      run["max_steps"].is_null() && run["epochs"].is_null()) {
    const int64_t epochs = std::clamp(kWantedLanguageSteps / StepsInEpoch(config, data),
                                      kFewestLanguageEpochs, kMostLanguageEpochs);
    run.Child("epochs").Set(Text(epochs));
    data.notes.push_back(Text("run.epochs: ", epochs, " (the default for this many tokens)"));
  }
  const std::string yaml =
      Text("{type: adamw, learning_rate: {type: one_cycle, rate: ", absl::StrFormat("%.2g", rate),
           ", pct_start: 0.1, anneal: linear}, clip_norm: 1}");
  data.notes.push_back(Text("optimizer: ", yaml, " (the default for a language model)"));
  return SetDefaultOptimizer(yaml, config);
}

void InferIntervals(ConfigNode& config, const JobData& data) {
  const int64_t steps_in_epoch = StepsInEpoch(config, data);
  const int64_t affordable = kTrainedTextsPerEvaluatedText * EvaluatedRows(data) * steps_in_epoch /
                             *data.train->row_count();
  const int64_t eval_steps =
      std::clamp(steps_in_epoch, kFewestEvalSteps, std::max(kMostEvalSteps, affordable));
  ConfigNode& run = config.Child("run");
  if (run["log_steps"].is_default) run.Child("log_steps").Set(Text(kLogSteps));
  if (run["eval_steps"].is_default) run.Child("eval_steps").Set(Text(eval_steps));
}

}  // namespace

absl::Status InferLanguageTraining(ConfigNode& config, JobData& data, const ImportedModel& imported,
                                   const std::optional<LoraOptions>& lora, bool is_continued) {
  const bool follows_recipe = FollowsRecipe(config);
  // The usual batch size counts the user's rows, and means nothing for packed ones.
  if (follows_recipe || !config["data"]["text"]["pack_length"].is_null())
    InferBatchSize(config, data);
  if (follows_recipe)
    SCULL_RETURN_IF_ERROR(InferRecipe(config, data, LearningRate(imported, lora)));
  InferLength(config, data);
  InferIntervals(config, data);
  if (follows_recipe && !is_continued) InferBestAsFinal(config, data, kLossMetric);
  return {};
}

}  // namespace scull
