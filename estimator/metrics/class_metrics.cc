// This file has the metrics of metrics.h that compare scores for classes with labels.
#include <algorithm>
#include <cmath>
#include <limits>

#include "scull/estimator/model_spec.h"

namespace scull {
namespace {

constexpr double kNan = std::numeric_limits<double>::quiet_NaN();
constexpr Direction kHigher = Direction::kHigherIsBetter;
constexpr int64_t kMostConfusedClasses = 4096;

// Scores and labels, flattened to one row for each label.
struct Judged {
  Var scores;      // [rows, classes]
  Var wanted;      // [rows]; 0 where the row does not count.
  Var is_counted;  // [rows], bool
  Dim classes;

  Var Predicted() const { return ArgMax(scores, {.axis = 1}); }
  // How many of the rows that count have each index.
  Var Tally(const Var& index, const Dim& length, const Var& when) const {
    return ScatterAlong(Cast(is_counted & when, DType::kInt64), index, 0, length);
  }
  Metric ShareOf(const Var& right) const {
    return Ratio(ReduceSum(Cast(is_counted & right, DType::kInt64)),
                 ReduceSum(Cast(is_counted, DType::kInt64)), kHigher);
  }
};

Judged Judge(const Var& scores, const Var& labels, int64_t axis, int64_t ignore_index) {
  Builder builder = scores.builder();
  const Dim classes = scores.dim(axis);
  CheckOption(builder, classes != 1, "the number of classes", classes, "2 or more");
  if (!builder.status().ok()) return {scores, scores, scores, classes};
  Ints order = AxisRange(0, scores.rank());
  const auto at = order.begin() + (axis < 0 ? axis + scores.rank() : axis);
  std::rotate(at, at + 1, order.end());
  const Var last = Transpose(scores, order);

  const Shape rows(last.shape().begin(), last.shape().end() - (last.ok() ? 1 : 0));
  Shape column = rows;
  column.emplace_back(1);
  Var wanted;
  if (IsFloat(labels.dtype()) && labels.shape() == scores.shape()) {
    wanted = ArgMax(labels, {.axis = axis});
  } else if (labels.shape() == rows || labels.shape() == column) {
    wanted = CheckedIndex(Reshape(labels, rows), classes, "label", ignore_index);
  } else {
    wanted = builder.Fail(Text("the scores are ", scores.shape(), " but the labels are ",
                               labels.shape(), ", expected ", rows));
  }
  wanted = Reshape(wanted, {Product(rows)});
  const Var is_counted = NotEqual(wanted, ignore_index);
  return {Reshape(last, {Product(rows), classes}), Where(is_counted, wanted, 0), is_counted,
          classes};
}

// The class that a binary metric is about, or no value for the mean over classes.
std::optional<int64_t> PositiveOf(const Judged& judged, const ClassMetricOptions& options) {
  const Builder builder = judged.scores.builder();
  const std::string& average = options.average;
  CheckOption(builder, average == "auto" || average == "binary" || average == "macro", "average",
              average, "auto, binary or macro");
  if (average == "macro" || (average == "auto" && judged.classes != 2)) return std::nullopt;
  const int64_t classes = judged.classes.is_constant() ? ToInts({judged.classes})[0] : 0;
  CheckOption(builder, options.positive >= 0 && options.positive < classes, "positive",
              options.positive, Text("a class from 0 to ", classes - 1));
  return options.positive;
}

// `formula` gets a class's right predictions, all its predictions, and its labels.
Metric FromTallies(const Var& scores, const Var& labels, const ClassMetricOptions& options,
                   double (*formula)(double right, double predicted, double actual)) {
  const Judged rows = Judge(scores, labels, options.axis, options.ignore_index);
  const Var predicted = rows.Predicted();
  const auto finish = [formula,
                       positive = PositiveOf(rows, options)](const std::vector<Tensor>& t) {
    double sum = 0, classes = 0;
    for (int64_t c = 0; c < t[0].size(); ++c) {
      const double right = t[0].At(c), guessed = t[1].At(c), actual = t[2].At(c);
      if (positive ? c != *positive : guessed + actual == 0) continue;
      sum += right == 0 ? 0 : formula(right, guessed, actual);
      ++classes;
    }
    return classes == 0 ? kNan : sum / classes;
  };
  return {{rows.Tally(rows.wanted, rows.classes, Equal(predicted, rows.wanted)),
           rows.Tally(predicted, rows.classes, rows.is_counted),
           rows.Tally(rows.wanted, rows.classes, rows.is_counted)},
          finish,
          kHigher};
}

// A point on a curve: the rows at or above one score.
struct Found {
  double positives = 0, negatives = 0;
};
// The area under the curve between two neighbouring points.
using AreaStep = double (*)(Found before, Found after, Found all);

// The area under the curve of one class against the rest. NaN if it has no row, or every row.
double AreaFor(int64_t positive, const Tensor& scores, const Tensor& labels, AreaStep step) {
  std::vector<std::pair<double, bool>> rows;
  Found all;
  for (int64_t row = 0, classes = scores.dims()[1]; row < labels.size(); ++row) {
    if (labels.At(row) < 0) continue;
    const auto [score, is_positive] = rows.emplace_back(
        scores.At(row * classes + positive), labels.At(row) == static_cast<double>(positive));
    if (std::isnan(score)) return kNan;
    ++(is_positive ? all.positives : all.negatives);
  }
  if (all.positives == 0 || all.negatives == 0) return kNan;
  std::ranges::sort(rows, std::greater());
  double area = 0;
  Found before, after;
  for (size_t i = 0; i < rows.size(); ++i) {
    ++(rows[i].second ? after.positives : after.negatives);
    if (i + 1 < rows.size() && rows[i + 1].first == rows[i].first)
      continue;  // Ties make one point.
    area += step(before, after, all);
    before = after;
  }
  return area;
}

Metric FromRanking(const Var& logits, const Var& labels, const ClassMetricOptions& options,
                   AreaStep step) {
  const Judged rows = Judge(logits, labels, options.axis, options.ignore_index);
  const auto finish = [step, positive = PositiveOf(rows, options)](const std::vector<Tensor>& t) {
    double sum = 0, classes = 0;
    for (int64_t c = 0; c < t[0].dims()[1]; ++c) {
      const double area = !positive || c == *positive ? AreaFor(c, t[0], t[1], step) : kNan;
      if (std::isnan(area)) continue;
      sum += area;
      ++classes;
    }
    return classes == 0 ? kNan : sum / classes;
  };
  // In float64, so that confident rows do not tie.
  return {.finish = finish,
          .direction = kHigher,
          .gathered = {LogSoftmax(Cast(rows.scores, DType::kFloat64), {.axis = 1}),
                       Where(rows.is_counted, rows.wanted, -1)}};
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
  return FromTallies(scores, labels, options,
                     [](double right, double predicted, double) { return right / predicted; });
}

Metric Recall(const Arg& scores, const Arg& labels, const ClassMetricOptions& options) {
  return FromTallies(scores, labels, options,
                     [](double right, double, double actual) { return right / actual; });
}

Metric F1Score(const Arg& scores, const Arg& labels, const ClassMetricOptions& options) {
  return FromTallies(scores, labels, options, [](double right, double predicted, double actual) {
    return 2 * right / (predicted + actual);
  });
}

Metric RocAuc(const Arg& logits, const Arg& labels, const ClassMetricOptions& options) {
  return FromRanking(logits, labels, options, [](Found before, Found after, Found all) {
    return (after.negatives - before.negatives) / all.negatives *
           (after.positives + before.positives) / (2 * all.positives);
  });
}

Metric PrAuc(const Arg& logits, const Arg& labels, const ClassMetricOptions& options) {
  return FromRanking(logits, labels, options, [](Found before, Found after, Found all) {
    return (after.positives - before.positives) / all.positives * after.positives /
           (after.positives + after.negatives);
  });
}

Metric ConfusionMatrix(const Arg& scores, const Arg& labels, const AccuracyOptions& options) {
  const Judged rows = Judge(scores, labels, options.axis, options.ignore_index);
  const int64_t classes = rows.classes.is_constant() ? ToInts({rows.classes})[0] : 0;
  if (!CheckOption(scores.builder(), classes > 0 && classes <= kMostConfusedClasses,
                   "the number of classes", rows.classes, Text("at most ", kMostConfusedClasses)))
    return {};
  const Var tally =
      rows.Tally(rows.wanted * classes + rows.Predicted(), classes * classes, rows.is_counted);
  return {.statistics = {Reshape(tally, {classes, classes})},
          .table = [](const std::vector<Tensor>& totals) { return totals[0]; }};
}

}  // namespace scull
