// Lists the metrics that a config can name; see StandardMetrics.
#include "scull/estimator/metrics.h"
#include "scull/estimator/metrics/chunk_metrics.h"
#include "scull/estimator/metrics/retrieval_metrics.h"
#include "scull/operators/losses/grouped_rows.h"
#include "scull/operators/operators.h"

namespace scull {
namespace {

struct MeanOptions {
  SCULL_OPTIONS((bool, higher_is_better, false, "Which way the best model lies."));
};

// `for_tags` is what the name means for tags; null if it means nothing.
template <typename Options>
void AddForClasses(MetricTable& table, const char* name, const char* summary,
                   Metric (*metric)(const Arg&, const Arg&, const Options&),
                   Metric (*for_tags)(const MetricCall&, const Options&) = nullptr) {
  table.Add<Options>(name, summary, [=](const MetricCall& call, const Options& options) {
    if (!call.has_tags)
      return metric(call.logits ? call.logits : call.prediction, call.target, options);
    if (for_tags != nullptr) return for_tags(call, options);
    call.target.builder().Fail(
        Text(name, " needs one class for each row, but a row may have several tags; use f1"));
    return Metric();
  });
}

template <Metric (*kMetric)(const Arg&, const Arg&, const TagMetricOptions&)>
Metric ForTags(const MetricCall& call, const ClassMetricOptions& options) {
  return kMetric(call.logits, call.target, {options.average == "auto" ? "macro" : options.average});
}

Metric AccuracyForTags(const MetricCall& call, const AccuracyOptions&) {
  return TagAccuracy(call.logits, call.target);
}

void AddForNumbers(MetricTable& table, const char* name, const char* summary,
                   Metric (*metric)(const Arg&, const Arg&)) {
  table.Add<NoOptions>(name, summary, [metric](const MetricCall& call, const NoOptions&) {
    return metric(call.prediction, call.target);
  });
}

// A classifier of two classes ranks the rows by how much it prefers the second.
Var RankingScores(const MetricCall& call) {
  if (!call.logits) return call.prediction;
  if (call.has_tags || call.logits.rank() != 2 || call.logits.dim(1) != 2) return call.logits;
  const Vars classes = Unstack(Cast(call.logits, DType::kFloat64), 1);
  return classes[1] - classes[0];
}

// `metric` takes (scores, relevance, groups, options).
template <typename Options, typename Function>
void AddForGroups(MetricTable& table, const char* name, const char* summary, Function metric) {
  table.Add<Options>(name, summary, [=](const MetricCall& call, const Options& options) {
    if (!CheckHasGroups(call.prediction.builder(), call.groups, name)) return Metric();
    return metric(RankingScores(call), call.target, call.groups, options);
  });
}

void AddForChunks(MetricTable& table, const char* name, const char* summary,
                  decltype(&ChunkF1Score) metric) {
  table.Add<AccuracyOptions>(name, summary,
                             [metric](const MetricCall& call, const AccuracyOptions& options) {
                               return metric(call.logits ? call.logits : call.prediction,
                                             call.target, call.class_names, options);
                             });
}

void AddRetrievalMetrics(MetricTable& table) {
  AddForGroups<ReciprocalRankOptions>(
      table, "mrr", "The mean over groups of 1 / the place of the first relevant row.",
      MeanReciprocalRank);
  AddForGroups<FirstRowsOptions>(
      table, "ndcg", "The mean over groups of normalised discounted cumulative gain.", Ndcg);
  AddForGroups<FirstRowsOptions>(table, "precision_at_k",
                                 "The share of a group's first k places that hold a relevant row.",
                                 PrecisionAtK);
  AddForGroups<NoOptions>(table, "concordance",
                          "The share of pairs within groups that are in the right order.",
                          [](const Var& scores, const Var& relevance, const Var& groups,
                             const NoOptions&) { return Concordance(scores, relevance, groups); });
  table.Add<NoOptions>(
      "match_accuracy", "The share of anchors whose own positive is nearest, among 1,000 rows.",
      [](const MetricCall& call, const NoOptions&) { return MatchAccuracy(call.prediction); });
}

}  // namespace

const MetricTable& StandardMetrics() {
  static const MetricTable table = [] {
    MetricTable all;
    AddForClasses(all, "accuracy", "The share of labels whose class has the highest score.",
                  Accuracy, AccuracyForTags);
    AddForClasses(all, "top_k", "The share of labels whose class has one of the highest scores.",
                  TopKAccuracy);
    AddForClasses(all, "precision", "The share of a class's predictions that are right.", Precision,
                  ForTags<TagPrecision>);
    AddForClasses(all, "recall", "The share of a class's labels that are predicted.", Recall,
                  ForTags<TagRecall>);
    AddForClasses(all, "f1", "The harmonic mean of precision and recall.", F1Score,
                  ForTags<TagF1Score>);
    AddForClasses(all, "roc_auc", "The area under the ROC curve.", RocAuc, ForTags<TagRocAuc>);
    AddForClasses(all, "pr_auc", "The area under the precision-recall curve, as average precision.",
                  PrAuc, ForTags<TagPrAuc>);
    AddForClasses(all, "matthews", "Matthews' correlation of the labels and the predictions.",
                  MatthewsCorrelation);
    AddForClasses(all, "mean_iou", "The mean over classes of intersection over union.", MeanIou);
    AddForClasses(all, kConfusionMetric, "A table that counts each label and prediction.",
                  ConfusionMatrix);
    AddForNumbers(all, "mae", "The mean absolute error.", Mae);
    AddForNumbers(all, "rmse", "The root of the mean squared error.", Rmse);
    AddForNumbers(all, "r2", "The share of the target's variance that is explained.", R2Score);
    AddForNumbers(all, "pearson", "The linear correlation of prediction and target.",
                  PearsonCorrelation);
    AddForNumbers(all, "spearman", "The correlation of the ranks of prediction and target.",
                  SpearmanCorrelation);
    AddForChunks(all, "chunk_precision", "The share of predicted chunks that are exactly right.",
                 ChunkPrecision);
    AddForChunks(all, "chunk_recall", "The share of labelled chunks that are predicted exactly.",
                 ChunkRecall);
    AddForChunks(all, "chunk_f1", "The harmonic mean of chunk_precision and chunk_recall.",
                 ChunkF1Score);
    AddRetrievalMetrics(all);
    all.Add<MeanOptions>("mean", "The mean of the prediction.",
                         [](const MetricCall& call, const MeanOptions& options) {
                           return MeanOf(call.prediction, options.higher_is_better
                                                              ? Direction::kHigherIsBetter
                                                              : Direction::kLowerIsBetter);
                         });
    return all;
  }();
  return table;
}

}  // namespace scull
