// This file has the metrics of metrics.h that compare scores for classes with labels.
#include <algorithm>
#include <cmath>
#include <memory>

#include "scull/estimator/metrics/class_thresholds.h"
#include "scull/estimator/metrics/judged.h"
#include "scull/estimator/model_spec.h"
#include "scull/operators/tensor/layer_inputs.h"

namespace scull {
namespace {

constexpr Direction kHigher = Direction::kHigherIsBetter;
constexpr int64_t kMostConfusedClasses = 4096;
// With more classes, a confusion matrix is counted once from the rows, and not in every batch.
constexpr int64_t kMostClassesTalliedInPairs = 100;
// With more classes, an AUC reads the data twice rather than keep every score.
constexpr int64_t kMostGatheredClasses = 16;

// The class that a binary metric is about, or no value for the mean over classes.
std::optional<int64_t> PositiveOf(const Judged& judged, const ClassMetricOptions& options) {
  const Builder builder = judged.scores.builder();
  const std::string& average = options.average;
  CheckOption(builder, average == "auto" || average == "binary" || average == "macro", "average",
              average, "auto, binary or macro, or for precision, recall and f1 micro");
  if (average == "macro" || (average == "auto" && judged.classes != 2)) return std::nullopt;
  const int64_t classes = judged.classes.is_constant() ? ToInts({judged.classes})[0] : 0;
  CheckOption(builder, options.positive >= 0 && options.positive < classes, "positive",
              options.positive, Text("a class from 0 to ", classes - 1));
  return options.positive;
}

// Adds up the tallies of all classes before it applies the formula.
Metric MicroAverage(const Judged& rows, CountFormula formula) {
  Vars sums;
  for (const Var& tally : rows.ClassTallies()) sums.push_back(ReduceSum(tally));
  const auto finish = [formula](const std::vector<Tensor>& totals) {
    const double right = totals[0].At(0), guessed = totals[1].At(0), actual = totals[2].At(0);
    if (actual == 0) return std::nan("");
    return right == 0 ? 0 : formula(right, guessed, actual);
  };
  return {sums, finish, kHigher};
}

Metric FromTallies(const Var& scores, const Var& labels, const ClassMetricOptions& options,
                   CountFormula formula) {
  const Judged rows = Judge(scores, labels, options.axis, options.ignore_index);
  if (options.average == "micro") return MicroAverage(rows, formula);
  const auto finish = [formula,
                       positive = PositiveOf(rows, options)](const std::vector<Tensor>& t) {
    double sum = 0, classes = 0;
    for (int64_t c = 0; c < t[0].size(); ++c) {
      const double right = t[0].At(c), guessed = t[1].At(c), actual = t[2].At(c);
      if (positive ? c != *positive : guessed + actual == 0) continue;
      sum += right == 0 ? 0 : formula(right, guessed, actual);
      ++classes;
    }
    return classes == 0 ? std::nan("") : sum / classes;
  };
  return {rows.ClassTallies(), finish, kHigher};
}

using Area = double (*)(const Sweep& sweep);

// Keeps `scores`, whose columns are those of the classes from `first_class` on.
Metric FromGatheredScores(const Var& scores, const Var& labels, int64_t first_class, Area area) {
  const auto finish = [first_class, area](const std::vector<Tensor>& totals) {
    const auto all_scores = totals[0].data<double>(), all_labels = totals[1].data<double>();
    const int64_t width = totals[0].dims()[1];
    std::vector<double> areas;
    for (int64_t column = 0; column < width; ++column) {
      const auto positive = static_cast<double>(first_class + column);
      std::vector<ScoredRow> rows;
      for (size_t row = 0; row < all_labels.size(); ++row) {
        if (all_labels[row] >= 0)
          rows.push_back({all_scores[row * width + column], all_labels[row] == positive});
      }
      areas.push_back(area(SweepOf(std::move(rows))));
    }
    return MeanArea(areas);
  };
  return {.finish = finish, .direction = kHigher, .gathered = {scores, labels}};
}

// Keeps only each row's score for its own class; class_thresholds.h explains how.
Metric FromTwoReadings(const Var& scores, const Judged& rows, Area area) {
  const auto thresholds_of = [classes = rows.classes.value()](const std::vector<Tensor>& totals) {
    return ClassThresholds(classes, totals[0].data<double>(), totals[1].data<double>());
  };
  const auto recount = [thresholds_of](const std::vector<Tensor>& totals) {
    const auto thresholds = std::make_shared<const ClassThresholds>(thresholds_of(totals));
    const auto add = [thresholds](const std::vector<Tensor>& batch, std::span<double> counts) {
      thresholds->Count(batch[0].data<double>(), batch[1].data<double>(), counts);
    };
    return Recount{thresholds->count_size(), add};
  };
  const auto finish = [thresholds_of, area](const std::vector<Tensor>& totals) {
    std::vector<double> areas;
    for (const Sweep& sweep : thresholds_of(totals).Sweeps(totals[2].data<double>()))
      areas.push_back(area(sweep));
    return MeanArea(areas);
  };
  const Var labels = Cast(rows.LabelsOrNegative(), DType::kFloat64);
  return {.finish = finish,
          .direction = kHigher,
          .gathered = {GatherAlong(scores, Unsqueeze(rows.wanted, 1), 1), labels},
          .reread = {scores, labels},
          .recount = recount};
}

Metric FromRanking(const Var& logits, const Var& labels, const ClassMetricOptions& options,
                   Area area) {
  const Judged rows = Judge(logits, labels, options.axis, options.ignore_index);
  // In float64, so that confident rows do not tie.
  const Var scores = LogSoftmax(Cast(rows.scores, DType::kFloat64), {.axis = 1});
  if (const std::optional<int64_t> positive = PositiveOf(rows, options)) {
    const Var column = ListConstant(scores.builder(), Ints{*positive}, DType::kInt64);
    return FromGatheredScores(Gather(scores, column, {.axis = 1}), rows.LabelsOrNegative(),
                              *positive, area);
  }
  if (rows.classes.is_constant() && rows.classes.value() > kMostGatheredClasses)
    return FromTwoReadings(scores, rows, area);
  return FromGatheredScores(scores, rows.LabelsOrNegative(), 0, area);
}

// `pairs` has each row's place in the matrix, or -1 if the row does not count.
Metric ConfusionFromRows(const Var& pairs, int64_t classes) {
  const auto table = [classes](const std::vector<Tensor>& totals) {
    Tensor matrix = Tensor::Zeros(DType::kFloat64, {classes, classes}).value_or(Tensor());
    const std::span<double> counts = matrix.mutable_data<double>();
    for (const double place : totals[0].data<double>()) {
      if (place >= 0 && !counts.empty()) ++counts[static_cast<size_t>(place)];
    }
    return matrix;
  };
  return {.gathered = {pairs}, .table = table, .table_size = classes * classes};
}

}  // namespace

Metric Accuracy(const Arg& scores, const Arg& labels, const AccuracyOptions& options) {
  const auto in_scope = scores.builder().InScope("accuracy");
  const Judged rows = Judge(scores, labels, options.axis, options.ignore_index);
  return rows.ShareOf(Equal(rows.Predicted(), rows.wanted));
}

Metric TopKAccuracy(const Arg& scores, const Arg& labels, const TopKAccuracyOptions& options) {
  CheckOption(scores.builder(), options.k >= 1, "k", options.k, "1 or more");
  const Judged rows = Judge(scores, labels, options.axis, options.ignore_index);
  const Var wanted = Unsqueeze(rows.wanted, 1), own = GatherAlong(rows.scores, wanted, 1);
  const Var is_earlier = Iota(scores.builder(), rows.scores.shape(), 1) < wanted;
  const Var beats = ~(rows.scores <= own) | (Equal(rows.scores, own) & is_earlier);
  return rows.ShareOf(ReduceSum(Cast(beats, DType::kInt64), {1}) < options.k);
}

Metric Precision(const Arg& scores, const Arg& labels, const ClassMetricOptions& options) {
  return FromTallies(scores, labels, options, PrecisionOfCounts);
}

Metric Recall(const Arg& scores, const Arg& labels, const ClassMetricOptions& options) {
  return FromTallies(scores, labels, options, RecallOfCounts);
}

Metric F1Score(const Arg& scores, const Arg& labels, const ClassMetricOptions& options) {
  return FromTallies(scores, labels, options, F1OfCounts);
}

Metric RocAuc(const Arg& logits, const Arg& labels, const ClassMetricOptions& options) {
  return FromRanking(logits, labels, options, RocArea);
}

Metric PrAuc(const Arg& logits, const Arg& labels, const ClassMetricOptions& options) {
  return FromRanking(logits, labels, options, AveragePrecision);
}

Metric MatthewsCorrelation(const Arg& scores, const Arg& labels, const AccuracyOptions& options) {
  const Judged rows = Judge(scores, labels, options.axis, options.ignore_index);
  const auto finish = [](const std::vector<Tensor>& tallies) {
    double right = 0, count = 0, by_chance = 0, predicted_squares = 0, actual_squares = 0;
    for (int64_t c = 0; c < tallies[0].size(); ++c) {
      const double predicted = tallies[1].At(c), actual = tallies[2].At(c);
      right += tallies[0].At(c);
      count += actual;
      by_chance += predicted * actual;
      predicted_squares += predicted * predicted;
      actual_squares += actual * actual;
    }
    const double spread = (count * count - predicted_squares) * (count * count - actual_squares);
    if (count == 0) return std::nan("");
    return spread == 0 ? 0 : (right * count - by_chance) / std::sqrt(spread);
  };
  return {rows.ClassTallies(), finish, kHigher};
}

Metric MeanIou(const Arg& scores, const Arg& labels, const AccuracyOptions& options) {
  return FromTallies(
      scores, labels,
      {.average = "macro", .axis = options.axis, .ignore_index = options.ignore_index},
      [](double right, double predicted, double actual) {
        return right / (predicted + actual - right);
      });
}

Metric ConfusionMatrix(const Arg& scores, const Arg& labels, const AccuracyOptions& options) {
  const Judged rows = Judge(scores, labels, options.axis, options.ignore_index);
  const int64_t classes = rows.classes.is_constant() ? ToInts({rows.classes})[0] : 0;
  if (!CheckOption(scores.builder(), classes > 0 && classes <= kMostConfusedClasses,
                   "the number of classes", rows.classes, Text("at most ", kMostConfusedClasses)))
    return {};
  const Var pairs = rows.wanted * classes + rows.Predicted();
  if (classes > kMostClassesTalliedInPairs)
    return ConfusionFromRows(Where(rows.is_counted, pairs, -1), classes);
  const Var tally = rows.Tally(pairs, classes * classes, rows.is_counted);
  return {.statistics = {Reshape(tally, {classes, classes})},
          .table = [](const std::vector<Tensor>& totals) { return totals[0]; }};
}

}  // namespace scull
