// Metrics over a whole data set, which do not depend on how it is cut into batches.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <vector>

#include "scull/operators/catalogue.h"

namespace scull {

enum class Direction : uint8_t { kLowerIsBetter, kHigherIsBetter };

struct Metric {
  // Sums over one batch, such as a count or a histogram. Their shapes must be constant.
  Vars statistics;
  // Gets each statistic added up over all batches, as a float64 tensor.
  std::function<double(const std::vector<Tensor>& totals)> finish;
  Direction direction = Direction::kLowerIsBetter;
};

// The total of one scalar over the total of another; NaN if that is 0.
Metric Ratio(const Arg& numerator, const Arg& denominator, Direction direction);

// The mean of all elements of `values`. A scalar is taken as its batch's mean: it is combined by
// PartsOfMean if it has them, and otherwise weighted by rows. A ReduceSum over the batch is the
// exception, and is reported for each row.
Metric MeanOf(const Arg& values, Direction direction = Direction::kLowerIsBetter);

struct AccuracyOptions {
  SCULL_OPTIONS((int64_t, axis, 1, "The axis of the classes."),
                (int64_t, ignore_index, -100, "A label whose rows do not count."));
};
// The share of labels whose class has the highest score. `labels` is as SoftmaxCrossEntropy's.
Metric Accuracy(const Arg& scores, const Arg& labels, const AccuracyOptions& options = {});

struct MetricCall {
  Var prediction;
  Var target;
};
using MetricTable = Table<Metric, const MetricCall&>;

// The metrics that a config can name. To add your own, copy the table.
const MetricTable& StandardMetrics();

// The name under which an evaluation holds the model's loss.
inline constexpr char kLossMetric[] = "loss";

struct Evaluation {
  // The updates behind the weights.
  int64_t step = 0;
  int64_t examples = 0;
  // The model's metrics, and its loss if it has one.
  std::map<std::string, double> metrics;
};

}  // namespace scull
