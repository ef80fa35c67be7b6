// A metric is a number over a whole data set that does not depend on how the set is cut into
// batches. So it has two parts: ops that compute sums over one batch, and a C++ function that turns
// the totals of those sums into the result.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "scull/operators/catalogue.h"

namespace scull {

// The symbol for the first axis of every field.
inline constexpr char kBatchSymbol[] = "batch";

enum class Direction : uint8_t { kLowerIsBetter, kHigherIsBetter };

// Sums that a metric takes during a second reading of the data.
struct Recount {
  size_t sum_count = 0;
  // Gets one batch's Metric::reread, and adds to the sums, which start at 0.
  std::function<void(const std::vector<Tensor>& values, std::span<double> sums)> add;
};

struct Metric {
  // Sums over one batch, such as a count or a histogram. Their shapes must be constant.
  Vars statistics = {};
  // Gets each statistic added up over all batches, as a float64 tensor.
  std::function<double(const std::vector<Tensor>& totals)> finish = {};
  Direction direction = Direction::kLowerIsBetter;
  // Values with rows along the first axis. Those of all batches are joined, as float64, and follow
  // the statistics in `totals`. They take memory for every row. Axes whose sizes may
  // differ between batches are merged into the rows, so [batch, length] comes as [positions].
  Vars gathered = {};
  // Set this in place of `finish` for a result that is not one number.
  std::function<Tensor(const std::vector<Tensor>& totals)> table = {};
  // How many values that table has, if it is larger than the statistics. A memory limit needs this.
  int64_t table_size = 0;

  // A metric that would gather too much can read the data twice instead. `reread` are values with
  // rows along the first axis, which are never kept. `recount` gets the totals of the first
  // reading, and the sums that it makes of the second come last in the `totals` of `finish`.
  Vars reread = {};
  std::function<Recount(const std::vector<Tensor>& totals)> recount = {};

  // Set this for float64 statistics that are not joined by adding, such as means. It takes `part`,
  // which is one batch's value or another total, into `total`, which starts as zeros.
  std::function<void(std::span<double> total, const Tensor& part)> merge = {};
};

// The total of one scalar over the total of another; NaN if that is 0.
Metric Ratio(const Arg& numerator, const Arg& denominator, Direction direction);

// The mean of all elements of `values`. A scalar is taken as its batch's mean: it is combined by
// PartsOfMean if it has them, and otherwise weighted by rows. A ReduceSum over the batch is the
// exception: its total is divided by the number of rows.
Metric MeanOf(const Arg& values, Direction direction = Direction::kLowerIsBetter);

// The exponential of MeanOf(loss), for a cross-entropy.
Metric Perplexity(const Arg& loss);

struct AccuracyOptions {
  SCULL_OPTIONS((int64_t, axis, 1, "The axis of the classes."),
                (int64_t, ignore_index, -100, "A label whose rows do not count."));
};
// The share of labels whose class has the highest score. `labels` is as SoftmaxCrossEntropy's.
Metric Accuracy(const Arg& scores, const Arg& labels, const AccuracyOptions& options = {});

// From -1 to 1, for any number of classes. It is 0 if all labels, or all predictions, are alike.
Metric MatthewsCorrelation(const Arg& scores, const Arg& labels,
                           const AccuracyOptions& options = {});
// Intersection over union, as the mean over the classes that are among the labels or the
// predictions. For segmentation, the scores are [batch, classes, height, width].
Metric MeanIou(const Arg& scores, const Arg& labels, const AccuracyOptions& options = {});

// A count for each label, by row, and prediction, by column.
Metric ConfusionMatrix(const Arg& scores, const Arg& labels, const AccuracyOptions& options = {});

struct TopKAccuracyOptions {
  SCULL_OPTIONS((int64_t, k, 5,
                 "How many of the highest scores count; ties go to the lower class."),
                (int64_t, axis, 1, "The axis of the classes."),
                (int64_t, ignore_index, -100, "A label whose rows do not count."));
};
Metric TopKAccuracy(const Arg& scores, const Arg& labels, const TopKAccuracyOptions& options = {});

struct ClassMetricOptions {
  SCULL_OPTIONS((std::string, average, "auto",
                 "Or binary, macro or micro. Auto is binary for two classes."),
                (int64_t, positive, 1, "The class that a binary metric is about."),
                (int64_t, axis, 1, "The axis of the classes."),
                (int64_t, ignore_index, -100, "A label whose rows do not count."));
};
// These follow scikit-learn: they are 0 where undefined, and a macro average is over the classes
// that are among the labels or the predictions.
Metric Precision(const Arg& scores, const Arg& labels, const ClassMetricOptions& options = {});
Metric Recall(const Arg& scores, const Arg& labels, const ClassMetricOptions& options = {});
Metric F1Score(const Arg& scores, const Arg& labels, const ClassMetricOptions& options = {});
// These are exact, and keep a few numbers for each row; over more than 16 classes they read the
// data twice. PrAuc is the average precision. A macro average is of each class among the labels
// against the rest. NaN if all labels are alike.
Metric RocAuc(const Arg& logits, const Arg& labels, const ClassMetricOptions& options = {});
Metric PrAuc(const Arg& logits, const Arg& labels, const ClassMetricOptions& options = {});

struct TagMetricOptions {
  // "macro" is the mean over the tags, and "micro" judges all tags of all rows together.
  std::string average = "macro";
};
// These are for rows with any number of tags. Both arguments are [rows, tags]. A target is 1 or 0,
// and a tag is predicted if its logit is above 0. They follow scikit-learn: the accuracy is the
// share of rows with every tag right, and the next three count a tag as 0 where they are undefined.
Metric TagAccuracy(const Arg& logits, const Arg& targets);
Metric TagPrecision(const Arg& logits, const Arg& targets, const TagMetricOptions& options = {});
Metric TagRecall(const Arg& logits, const Arg& targets, const TagMetricOptions& options = {});
Metric TagF1Score(const Arg& logits, const Arg& targets, const TagMetricOptions& options = {});
// These keep every logit and target. A macro average leaves out a tag that no row has, or all do.
Metric TagRocAuc(const Arg& logits, const Arg& targets, const TagMetricOptions& options = {});
Metric TagPrAuc(const Arg& logits, const Arg& targets, const TagMetricOptions& options = {});

// For several targets, each is the mean of theirs. R2Score is 0 for a constant target, unless the
// prediction is exact. A target of NaN is not known, and does not count.
Metric Mae(const Arg& prediction, const Arg& target);
Metric Rmse(const Arg& prediction, const Arg& target);
Metric R2Score(const Arg& prediction, const Arg& target);
// These keep every prediction and target, and are NaN if either is constant.
Metric PearsonCorrelation(const Arg& prediction, const Arg& target);
Metric SpearmanCorrelation(const Arg& prediction, const Arg& target);

// What a metric that a config names is given.
struct MetricCall {
  Var prediction;
  Var target;
  // The prediction as a logit for each class, if its loss implies logits; otherwise absent.
  Var logits;
  // Whether those logits are instead one for each tag, of which a row may have any number.
  bool has_tags = false;
  // As LossCall::groups.
  Var groups;
  // The name of each of the target's classes, if the data gives them.
  std::vector<std::string> class_names;
};
using MetricTable = Table<Metric, const MetricCall&>;

// The metrics that a config can name. To add your own, copy the table.
const MetricTable& StandardMetrics();

// The name under which an evaluation holds the model's loss.
inline constexpr char kLossMetric[] = "loss";
inline constexpr char kConfusionMetric[] = "confusion";
inline constexpr char kPerplexityMetric[] = "perplexity";
// The name of a language model's speed in training, in the log of a run.
inline constexpr char kTokenSpeedName[] = "tokens_per_s";

struct Evaluation {
  // The updates behind the weights.
  int64_t step = 0;
  int64_t examples = 0;
  // The model's metrics, and its loss if it has one.
  std::map<std::string, double> metrics;
  // The results that are not one number, such as a confusion matrix.
  TensorMap tables;
  // Its name among RunConfig::eval_sets; "" for the main set.
  std::string set;
  // Estimator::Evaluate may warn, as of a damaged checkpoint that it skipped. Show them to the
  // user.
  std::vector<std::string> warnings;
};

}  // namespace scull
