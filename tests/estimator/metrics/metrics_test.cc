#include "scull/estimator/metrics.h"

#include <cmath>
#include <set>

#include "scull/estimator/trainer.h"
#include "scull/io/in_memory_dataset.h"
#include "scull/tests/support/matchers.h"
#include "scull/tests/support/programs.h"

namespace scull {
namespace {

// The metrics of given scores, at several batch sizes. With `average_of_tags`, the scores are the
// logits of tags.
void ExpectMetrics(const TensorMap& rows, const std::map<std::string, double>& expected,
                   const Ints& confusion = {}, const std::string& average_of_tags = "") {
  const auto model = [&](const Features& in, Mode mode) {
    ModelSpec spec{
        .loss = ReduceSum(Square(Linear("unused", Cast(in["x"], DType::kFloat32), {.units = 1})))};
    if (mode == Mode::kTrain) Minimize(spec.loss, Sgd());
    for (const auto& [name, value] : expected) {
      const auto metric = StandardMetrics().Instantiate(name).value();
      if (name == "top_k") *std::get<int64_t*>(metric.fields[0].value) = 2;
      if (average_of_tags == "micro") *std::get<std::string*>(metric.fields[0].value) = "micro";
      spec.metrics[name] = metric.call({in["x"], in["y"], in["x"], !average_of_tags.empty()});
    }
    if (!confusion.empty()) spec.metrics["confusion"] = ConfusionMatrix(in["x"], in["y"]);
    return spec;
  };
  ASSERT_OK_AND_ASSIGN(const Trainer trainer, Trainer::Create(model, rows));
  for (const int64_t batch_size : {1, 3, 10}) {
    ASSERT_OK_AND_ASSIGN(const Evaluation result,
                         trainer.Evaluate(**InMemoryDataset::FromTensors(rows), batch_size));
    for (const auto& [name, value] : expected)
      EXPECT_NEAR(result.metrics.at(name), value, 1e-12) << name;
    if (!confusion.empty()) {
      EXPECT_TRUE(std::ranges::equal(ValuesOf(result.tables.at("confusion")), confusion));
    }
  }
}

// The expected values are worked out by hand, from scikit-learn's definitions.
TEST(MetricsTest, BinaryMetricsCountTiesAndSkipIgnoredRows) {
  ExpectMetrics(
      {{"x", *Tensor::FromValues<float>({7, 2}, {0, 3, 0, 2, 0, 2, 0, 1, 0, -1, 0, -2, 0, 9})},
       {"y", *Tensor::FromValues<int64_t>({7}, {1, 1, 0, 0, 1, 0, -100})}},
      {{"accuracy", 0.5},
       {"precision", 0.5},
       {"recall", 2.0 / 3},
       {"f1", 4.0 / 7},
       {"mean_iou", (0.25 + 0.4) / 2},
       {"roc_auc", 6.5 / 9},
       {"pr_auc", (1 + 2.0 / 3 + 0.6) / 3}},
      {1, 2, 1, 2});
}

TEST(MetricsTest, MacroAveragesLeaveOutAClassThatNeverOccurs) {
  ExpectMetrics(
      {{"x", *Tensor::FromValues<float>({4, 4}, {3, 2, 1, 0, 3, 2, 1, 0, 1, 3, 2, 0, 3, 2, 1, 0})},
       {"y", *Tensor::FromValues<int64_t>({4}, {0, 1, 1, 2})}},
      {{"top_k", 0.75},
       {"precision", (1.0 / 3 + 1) / 3},
       {"recall", 0.5},
       {"f1", (0.5 + 2.0 / 3) / 3},
       {"matthews", 3 / std::sqrt(60.0)},
       {"mean_iou", (1.0 / 3 + 0.5) / 3},
       {"roc_auc", (2.0 / 3 + 0.75 + 1.0 / 3) / 3}});
}

TEST(MetricsTest, CorrelationsShareTiedRanksAndSkipUnknownTargets) {
  // The large offset would spoil plain sums of squares.
  constexpr double kOffset = 1e12;
  const std::vector<double> targets = {kOffset + 1, kOffset + 3, kOffset + 2, std::nan(""),
                                       kOffset + 4};
  ExpectMetrics({{"x", Floats({5, 1}, {1, 2, 2, 50, 7})}, {"y", *Tensor::FromValues({5}, targets)}},
                {{"pearson", 9 / std::sqrt(22.0 * 5)}, {"spearman", std::sqrt(0.9)}});
}

TEST(MetricsTest, MatthewsCorrelationIsZeroIfOneClassIsAlwaysPredicted) {
  ExpectMetrics(
      {{"x", Floats({2, 2}, {1, 0, 1, 0})}, {"y", *Tensor::FromValues<int64_t>({2}, {0, 1})}},
      {{"matthews", 0}});
}

// Each row has one of a few patterns of scores, so that many rows tie.
TEST(MetricsTest, AreasOverManyClassesEqualThoseFromComparingAllPairsOfRows) {
  constexpr int kRows = 60, kClasses = 20, kPatterns = 13;
  const std::vector<double> patterns = ValuesOf(RandomTensor({kPatterns, kClasses}, 5));
  std::vector<float> logits;
  std::vector<std::vector<double>> shares;
  Ints labels;
  for (int row = 0; row < kRows; ++row) {
    const auto first = patterns.begin() + row * 5 % kPatterns * kClasses;
    logits.insert(logits.end(), first, first + kClasses);
    double total = 0;
    for (int c = 0; c < kClasses; ++c) total += std::exp(first[c]);
    shares.emplace_back();
    for (int c = 0; c < kClasses; ++c) shares.back().push_back(std::exp(first[c]) / total);
    labels.push_back(row % 11 == 10 ? -100 : row * row % 23 % 18);
  }
  const std::set<int64_t> classes(labels.begin(), labels.end());
  const auto counted = static_cast<double>(kRows - std::ranges::count(labels, -100));
  double roc = 0, precision = 0;
  for (int row = 0; row < kRows; ++row) {
    const int64_t own = labels[row];
    if (own < 0) continue;
    double beaten = 0, reached = 0, reached_by_own = 0;
    for (int other = 0; other < kRows; ++other) {
      if (labels[other] < 0) continue;
      const double gap = shares[row][own] - shares[other][own];
      if (labels[other] != own && gap >= 0) beaten += gap > 0 ? 1 : 0.5;
      if (gap <= 0) ++reached;
      if (gap <= 0 && labels[other] == own) ++reached_by_own;
    }
    const auto positives = static_cast<double>(std::ranges::count(labels, own));
    roc += beaten / positives / (counted - positives);
    precision += reached_by_own / reached / positives;
  }
  const auto present = static_cast<double>(classes.size() - 1);
  ExpectMetrics(
      {{"x", Floats({kRows, kClasses}, logits)}, {"y", *Tensor::FromValues({kRows}, labels)}},
      {{"roc_auc", roc / present}, {"pr_auc", precision / present}});
}

TEST(MetricsTest, WhatMetricsKeepGrowsWithTheClassesOrTheRowsButNotTheirProduct) {
  constexpr int64_t kRows = 1000, kClasses = 4000;
  const Builder builder(StandardOps());
  const Features in(builder, {{"x", DType::kFloat32, {kClasses}}, {"y", DType::kInt64}});
  for (const Metric& metric : {RocAuc(in["x"], in["y"]), PrAuc(in["x"], in["y"]),
                               F1Score(in["x"], in["y"]), ConfusionMatrix(in["x"], in["y"])}) {
    int64_t kept = 0;
    for (const Vars& values : {metric.statistics, metric.gathered}) {
      for (const Var& value : values)
        kept += Product(value.shape()).Substitute({{kBatchSymbol, kRows}}).value();
    }
    EXPECT_GT(kept, 0);
    EXPECT_LE(kept, 3 * (kRows + kClasses));
  }
}

TEST(MetricsTest, ALargeConfusionMatrixCountsEachPair) {
  constexpr int64_t kClasses = 120;
  std::vector<float> scores(4 * kClasses);
  scores[7] = scores[kClasses + 7] = scores[2 * kClasses + 119] = scores[3 * kClasses + 1] = 1;
  Ints confusion(kClasses * kClasses);
  confusion[110 * kClasses + 7] = 2;
  confusion[119] = 1;
  ExpectMetrics({{"x", Floats({4, kClasses}, scores)},
                 {"y", *Tensor::FromValues<int64_t>({4}, {110, 110, 0, -100})}},
                {{"accuracy", 0}}, confusion);
}

TEST(MetricsTest, RegressionMetricsAverageOverTargets) {
  ExpectMetrics({{"x", *Tensor::FromValues<float>({4, 2}, {1, 10, 2, 20, 3, 30, 8, 42})},
                 {"y", *Tensor::FromValues<float>({4, 2}, {1, 10, 2, 20, 3, 30, 4, 40})}},
                {{"mae", 0.75}, {"rmse", 1.5}, {"r2", (1 - 16.0 / 5 + 1 - 4.0 / 500) / 2}});
}

TEST(MetricsTest, R2KeepsTheSpreadOfTargetsWithALargeOffset) {
  for (const double offset : {0.0, 1.7e9, -1.7e15}) {
    const auto shifted = [offset](std::vector<double> values) {
      for (double& value : values) value += offset;
      return *Tensor::FromValues({6, 1}, values);
    };
    ExpectMetrics({{"x", shifted({1, 2, 4, 4, 5, 8})}, {"y", shifted({1, 2, 3, 4, 5, 6})}},
                  {{"r2", 1 - 5 / 17.5}});
  }
  ExpectMetrics({{"x", Floats({3, 1}, {16'000'001, 16'000'002, 16'000'004})},
                 {"y", Floats({3, 1}, {16'000'001, 16'000'002, 16'000'003})}},
                {{"r2", 0.5}});
}

TEST(MetricsTest, R2LeavesOutUnknownTargetsOfEachColumn) {
  ExpectMetrics({{"x", Floats({4, 2}, {9, 1, 1, 2, 2, 9, 4, 3})},
                 {"y", Floats({4, 2}, {NAN, 1, 1, 2, 2, NAN, 3, 3})}},
                {{"r2", (0.5 + 1) / 2}});
}

TEST(MetricsTest, R2OfAConstantTargetIsZeroUnlessThePredictionIsExact) {
  const Tensor tenths = *Tensor::FromValues({7, 1}, std::vector<double>(7, 0.1));
  ExpectMetrics({{"x", tenths}, {"y", tenths}}, {{"r2", 1}});
  ExpectMetrics({{"x", *Tensor::Zeros(DType::kFloat64, {7, 1})}, {"y", tenths}}, {{"r2", 0}});
}

// The values are scikit-learn's. No row has the last tag, so its macro AUCs are of the first three.
TEST(MetricsTest, MetricsOfTagsEqualThoseOfScikitLearn) {
  const TensorMap rows = {
      {"x", Floats({7, 4}, {2, -1, 0.5, -3, 1,  1,  -2,  -1, -1, 3,  0.5, -2, -2, -1,
                            1, -1, 1,   -3, -1, -4, 0.5, 2,  -1, -2, -1,  -2, -3, -1})},
      {"y", Floats({7, 4}, {1, 0, 0, 0, 1, 1, 0, 0, 0, 1, 1, 0, 1, 0,
                            1, 0, 0, 0, 0, 0, 1, 0, 1, 0, 0, 0, 0, 0})}};
  ExpectMetrics(rows,
                {{"accuracy", 0.42857142857142855},
                 {"precision", 0.5208333333333333},
                 {"recall", 0.6041666666666666},
                 {"f1", 0.5541666666666667},
                 {"roc_auc", 0.7861111111111111},
                 {"pr_auc", 0.7786375661375661}},
                {}, "auto");
  ExpectMetrics(rows,
                {{"precision", 0.7},
                 {"recall", 0.7777777777777778},
                 {"f1", 0.7368421052631579},
                 {"roc_auc", 0.8245614035087718},
                 {"pr_auc", 0.6672862712336397}},
                {}, "micro");
}

}  // namespace
}  // namespace scull
