#include "scull/estimator/metrics.h"

#include "scull/estimator/trainer.h"
#include "scull/io/in_memory_dataset.h"
#include "scull/tests/support/matchers.h"
#include "scull/tests/support/programs.h"

namespace scull {
namespace {

// The metrics of given scores, at several batch sizes.
void ExpectMetrics(const TensorMap& rows, const std::map<std::string, double>& expected,
                   const Ints& confusion = {}) {
  const auto model = [&](const Features& in, Mode mode) {
    ModelSpec spec{.loss = ReduceSum(Square(Linear("unused", in["x"], {.units = 1})))};
    if (mode == Mode::kTrain) Minimize(spec.loss, Sgd());
    for (const auto& [name, value] : expected) {
      const auto metric = StandardMetrics().Instantiate(name).value();
      if (name == "top_k") *std::get<int64_t*>(metric.fields[0].value) = 2;
      spec.metrics[name] = metric.call({in["x"], in["y"]});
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
       {"roc_auc", (2.0 / 3 + 0.75 + 1.0 / 3) / 3}});
}

TEST(MetricsTest, RegressionMetricsAverageOverTargets) {
  ExpectMetrics({{"x", *Tensor::FromValues<float>({4, 2}, {1, 10, 2, 20, 3, 30, 8, 42})},
                 {"y", *Tensor::FromValues<float>({4, 2}, {1, 10, 2, 20, 3, 30, 4, 40})}},
                {{"mae", 0.75}, {"rmse", 1.5}, {"r2", (1 - 16.0 / 5 + 1 - 4.0 / 500) / 2}});
}

}  // namespace
}  // namespace scull
