// This file has the metrics of metrics.h for rows that may have any number of tags.
#include <algorithm>

#include "scull/estimator/metrics/ranking.h"
#include "scull/estimator/model_spec.h"
#include "scull/operators/tensor/layer_inputs.h"

namespace scull {
namespace {

// Both are [rows, tags].
struct TagRows {
  Var logits;
  Var has_tag;  // bool
};

TagRows RowsOf(const Var& logits, const Var& targets) {
  const Shape shape = {logits.dim(0), logits.rank() == 2 ? logits.dim(1) : Dim(1)};
  if (logits.rank() > 2 || Product(targets.shape()) != Product(shape)) {
    const Var failed = logits.builder().Fail(
        Text("the scores are ", logits.shape(), " but the tags are ", targets.shape()));
    return {failed, failed};
  }
  return {Reshape(logits, shape), NotEqual(Reshape(targets, shape), 0)};
}

// With a micro average, every tag of every row is judged as if all were one tag.
TagRows RowsOf(const Var& logits, const Var& targets, const TagMetricOptions& options) {
  const TagRows rows = RowsOf(logits, targets);
  CheckOption(logits.builder(), options.average == "macro" || options.average == "micro", "average",
              options.average, "macro or micro, for tags");
  if (options.average != "micro" || !rows.logits.ok()) return rows;
  const Shape column = {Product(rows.logits.shape()), 1};
  return {Reshape(rows.logits, column), Reshape(rows.has_tag, column)};
}

Var CountOfEachTag(const Var& condition) { return ReduceSum(Cast(condition, DType::kInt64), {0}); }

// `formula` gets a tag's right predictions, all its predictions, and the rows that have it.
Metric FromTagTallies(const TagRows& rows,
                      double (*formula)(double right, double predicted, double actual)) {
  const auto finish = [formula](const std::vector<Tensor>& totals) {
    double sum = 0;
    for (int64_t tag = 0; tag < totals[0].size(); ++tag) {
      const double right = totals[0].At(tag);
      if (right > 0) sum += formula(right, totals[1].At(tag), totals[2].At(tag));
    }
    return sum / static_cast<double>(totals[0].size());
  };
  const Var is_predicted = rows.logits > 0;
  return {{CountOfEachTag(is_predicted & rows.has_tag), CountOfEachTag(is_predicted),
           CountOfEachTag(rows.has_tag)},
          finish,
          Direction::kHigherIsBetter};
}

Metric FromTagRanking(const TagRows& rows, double (*area)(const Sweep& sweep)) {
  const auto finish = [area](const std::vector<Tensor>& totals) {
    const auto logits = totals[0].data<double>(), has_tag = totals[1].data<double>();
    const auto tags = static_cast<size_t>(totals[0].dims()[1]);
    std::vector<double> areas;
    for (size_t tag = 0; tag < tags; ++tag) {
      std::vector<ScoredRow> scored;
      for (size_t at = tag; at < logits.size(); at += tags)
        scored.push_back({logits[at], has_tag[at] != 0});
      areas.push_back(area(SweepOf(std::move(scored))));
    }
    return MeanArea(areas);
  };
  return {.finish = finish,
          .direction = Direction::kHigherIsBetter,
          .gathered = {rows.logits, Cast(rows.has_tag, DType::kFloat32)}};
}

}  // namespace

Metric TagAccuracy(const Arg& logits, const Arg& targets) {
  const TagRows rows = RowsOf(logits, targets);
  const Var is_predicted = rows.logits > 0;
  const Var mistakes = ReduceSum(Cast(NotEqual(is_predicted, rows.has_tag), DType::kInt64), {1});
  return Ratio(ReduceSum(Cast(Equal(mistakes, 0), DType::kInt64)),
               DimValue(logits.builder(), mistakes.dim(0), DType::kInt64),
               Direction::kHigherIsBetter);
}

Metric TagPrecision(const Arg& logits, const Arg& targets, const TagMetricOptions& options) {
  return FromTagTallies(RowsOf(logits, targets, options),
                        [](double right, double predicted, double) { return right / predicted; });
}

Metric TagRecall(const Arg& logits, const Arg& targets, const TagMetricOptions& options) {
  return FromTagTallies(RowsOf(logits, targets, options),
                        [](double right, double, double actual) { return right / actual; });
}

Metric TagF1Score(const Arg& logits, const Arg& targets, const TagMetricOptions& options) {
  return FromTagTallies(RowsOf(logits, targets, options),
                        [](double right, double predicted, double actual) {
                          return 2 * right / (predicted + actual);
                        });
}

Metric TagRocAuc(const Arg& logits, const Arg& targets, const TagMetricOptions& options) {
  return FromTagRanking(RowsOf(logits, targets, options), RocArea);
}

Metric TagPrAuc(const Arg& logits, const Arg& targets, const TagMetricOptions& options) {
  return FromTagRanking(RowsOf(logits, targets, options), AveragePrecision);
}

}  // namespace scull
