#include "scull/estimator/config/model/table_recipe.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "scull/estimator/preprocessed.h"

namespace scull {
namespace {

constexpr int kMembers = 4;
constexpr int kHiddenLayers = 3;
constexpr int kHiddenUnits = 128;
constexpr double kDropoutForClasses = 0.15;

// Fine bins let the network single out exact values, as trees do. A wide table gets coarser ones,
// so that a row has at most kBinsInRow, and none if they would be fewer than kFewestBins.
constexpr int64_t kMostBins = 128;
constexpr int64_t kFewestBins = 8;
constexpr int64_t kBinsInRow = 4096;
constexpr int kUnitsOfNumber = 4;

constexpr double kLearningRate = 0.01;
// Weight decay forgets at the same pace in each epoch, whatever the size of the table.
constexpr double kEpochDecayForClasses = 8;
constexpr double kEpochDecayForNumbers = 4;
// Evaluation and export use an average of the weights over about a hundred steps.
constexpr double kAverageDecay = 0.99;

// Training reads about this many rows, within the limits on its epochs.
constexpr int64_t kRowsRead = 1'000'000;
constexpr int64_t kFewestTableEpochs = 25;
constexpr int64_t kMostTableEpochs = 100;

// How many bins each number has; 0 if the numbers are not embedded.
int64_t BinsOf(const TableTask& task) {
  if (task.ranked_numbers == 0) return 0;
  const int64_t bins = std::min(kMostBins, kBinsInRow / task.ranked_numbers);
  return bins < kFewestBins ? 0 : bins;
}

// The layers that give the first hidden layer its input.
std::string InputLayers(const TableTask& task) {
  const int64_t bins = BinsOf(task);
  if (bins == 0) return "{type: feature_scale, name: scale}";
  return absl::StrCat("{type: piecewise_linear_embedding, name: bins, input: ", kRanksField,
                      ", bins: ", bins, ", units: ", kUnitsOfNumber, "}, ",
                      "{type: concat, inputs: [", kFeaturesField, ", bins], axis: 1}, ",
                      "{type: feature_scale, name: scale}");
}

}  // namespace

std::string TableLayers(const TableTask& task) {
  std::string layers = InputLayers(task);
  for (int layer = 1; layer <= kHiddenLayers; ++layer) {
    absl::StrAppend(&layers, ", {type: member_linear, name: hidden", layer, ", members: ", kMembers,
                    ", units: ", kHiddenUnits, ", shared: true}, relu");
    if (task.predicts_classes)
      absl::StrAppend(&layers, ", {type: dropout, rate: ", kDropoutForClasses, "}");
  }
  return absl::StrCat("[", layers, ", {type: member_linear, name: head, units: ", task.outputs,
                      "}]");
}

std::string TableOptimizer(const TableTask& task, int64_t steps_in_epoch) {
  const double epoch_decay = task.predicts_classes ? kEpochDecayForClasses : kEpochDecayForNumbers;
  const double weight_decay = std::min(1.0, epoch_decay / static_cast<double>(steps_in_epoch));
  const bool has_bins = BinsOf(task) > 0;
  return absl::StrCat(
      "{type: adamw, learning_rate: {type: one_cycle, rate: ", kLearningRate,
      ", pct_start: 0.1, anneal: linear}, beta2: 0.95, weight_decay: ", weight_decay,
      ", average_decay: ", kAverageDecay, ", average_warmup: true",
      has_bins ? ", groups: [{match: \"bins.*\", learning_rate_scale: 3}]" : "", "}");
}

int64_t TableBatchSize(const TableTask& task) {
  if (task.rows < 500) return 32;
  if (task.rows < 3000) return 64;
  return task.rows < 12'000 ? 128 : 256;
}

int64_t TableEpochs(const TableTask& task) {
  return std::clamp(kRowsRead / std::max<int64_t>(1, task.rows), kFewestTableEpochs,
                    kMostTableEpochs);
}

}  // namespace scull
