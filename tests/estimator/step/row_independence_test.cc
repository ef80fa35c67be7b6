// The proof that a batch may be split, against what splitting really does to a step.
#include "scull/estimator/step/row_independence.h"

#include <cmath>

#include "scull/estimator/trainer.h"
#include "scull/operators/operators.h"
#include "scull/tests/support/matchers.h"

namespace scull {
namespace {

using LossOfFeatures = Var (*)(const Var& features, const Var& labels);

TensorMap EightRows() {
  std::vector<float> values(8 * 12);
  for (size_t i = 0; i < values.size(); ++i) values[i] = std::sin(static_cast<float>(i * i));
  return {{"x", *Tensor::FromValues({8, 3, 4}, values)},
          {"label", *Tensor::FromValues<int64_t>({8}, {0, 0, 0, 1, 2, 2, 1, 2})}};
}

// The features are [batch, 3, 4].
ModelFunction ModelWith(LossOfFeatures loss) {
  return [loss](const Features& in, Mode mode) {
    const Var features = Linear("fc", in["x"], {.units = 4});
    ModelSpec spec{.predictions = {{"features", features}}};
    if (mode == Mode::kPredict) return spec;
    spec.loss = loss(features, in["label"]);
    if (mode == Mode::kTrain) Minimize(spec.loss, Sgd({.learning_rate = 1}));
    return spec;
  };
}

std::string Obstacle(const ModelFunction& model) {
  const absl::StatusOr<BuiltModel> built =
      BuildModel(model, *FieldsOf(EightRows()), Mode::kTrain, {.batch_parts = 2});
  EXPECT_OK(built);
  return built.ok() ? WhyTrainingCannotSplit(*built, {}).value() : "";
}

// The most that a weight differs between a step in two parts and a whole one.
double ErrorOfSplitting(const ModelFunction& model) {
  Trainer whole = Trainer::Create(model, EightRows()).value();
  Trainer parts = Trainer::Create(model, EightRows(), {.batch_parts = 2}).value();
  EXPECT_OK(whole.Step(EightRows()));
  EXPECT_OK(parts.Step(EightRows()));
  const Tensor expected = *whole.GetWeight("fc.weight"), actual = *parts.GetWeight("fc.weight");
  double error = 0;
  for (int64_t i = 0; i < expected.size(); ++i)
    error = std::max(error, std::abs(expected.At(i) - actual.At(i)));
  return error;
}

Var Classified(const Var& x, const Var& labels) {
  return SoftmaxCrossEntropy(ReduceMean(x, {2}), labels, {.class_weights = {1, 2, 5}});
}

// Row i of the result is row i of x, or with `step` 0 always the first.
Var PickedByNumber(const Var& x, int64_t step) {
  return GatherAlong(x, Iota(x.builder(), {x.dim(0), 1, 1}, 0) * step, 0);
}

Var Penalty(const Var& x) { return ReduceSum(Square(x.builder().Parameters()[0])); }

TEST(RowIndependenceTest, HoldsWhereSplittingChangesNothing) {
  const std::map<std::string, LossOfFeatures> cases = {
      {"weighted mean", Classified},
      {"sum", [](const Var& x, const Var&) { return ReduceSum(Square(x)); }},
      {"mean and penalty",
       [](const Var& x, const Var&) { return 2 * ReduceMean(Square(x)) + Penalty(x); }},
      {"each row picks itself",
       [](const Var& x, const Var& y) { return Classified(PickedByNumber(x, 1), y); }},
      {"lstm", [](const Var& x,
                  const Var& y) { return Classified(Lstm("lstm", x, {.units = 2}).sequence, y); }},
      {"attention",
       [](const Var& x, const Var& y) {
         return Classified(LayerNorm("norm", ScaledDotProductAttention(x, x, x)), y);
       }},
      {"convolution",
       [](const Var& x, const Var& y) {
         return Classified(Conv1D("conv", x, {.channels = 3, .kernel = 2}), y);
       }},
      {"time first, and merged with the batch",
       [](const Var& x, const Var& y) {
         const Var steps = Tanh(Reshape(Transpose(x, {1, 0, 2}), {3 * x.dim(0), 4}));
         return Classified(Transpose(CumSum(Reshape(steps, {3, x.dim(0), 4}), 0), {1, 0, 2}), y);
       }},
  };
  for (const auto& [name, loss] : cases) {
    EXPECT_EQ(Obstacle(ModelWith(loss)), "") << name;
    EXPECT_LT(ErrorOfSplitting(ModelWith(loss)), 1e-4) << name;
  }
}

TEST(RowIndependenceTest, FailsWhereSplittingChangesTheUpdate) {
  const std::map<std::string, LossOfFeatures> cases = {
      {"batch norm", [](const Var& x, const Var& y) { return Classified(BatchNorm("bn", x), y); }},
      {"centred",
       [](const Var& x, const Var& y) { return Classified(x - ReduceMean(x, {0}, true), y); }},
      {"other rows as negatives",
       [](const Var& x, const Var&) {
         const Var rows = ReduceMean(x, {1});
         return SoftmaxCrossEntropy(Matmul(rows, rows, {.transpose_b = true}),
                                    Iota(x.builder(), {x.dim(0)}, 0));
       }},
      {"each row picks the first",
       [](const Var& x, const Var& y) { return Classified(PickedByNumber(x, 0), y); }},
      {"running sum", [](const Var& x, const Var& y) { return Classified(CumSum(x, 0), y); }},
      {"rows shuffled by a reshape",
       [](const Var& x, const Var& y) {
         return Classified(Transpose(Reshape(x, {3, x.dim(0), 4}), {1, 0, 2}), y);
       }},
      {"row numbers",
       [](const Var& x, const Var& y) {
         return Classified(x * Cast(Iota(x.builder(), x.shape(), 0), x.dtype()), y);
       }},
      {"root of a mean", [](const Var& x, const Var&) { return Sqrt(ReduceMean(Square(x))); }},
      {"largest", [](const Var& x, const Var&) { return ReduceMax(x); }},
      {"sum and penalty",
       [](const Var& x, const Var&) { return ReduceSum(Square(x)) + Penalty(x); }},
      {"means with unlike weights",
       [](const Var& x, const Var& y) { return Classified(x, y) + ReduceMean(Square(x)); }},
  };
  for (const auto& [name, loss] : cases) {
    EXPECT_NE(Obstacle(ModelWith(loss)), "") << name;
    EXPECT_GT(ErrorOfSplitting(ModelWith(loss)), 1e-3) << name;
  }
}

TEST(RowIndependenceTest, HoldsThroughDropout) {
  EXPECT_EQ(Obstacle(ModelWith(
                [](const Var& x, const Var& y) { return Classified(Dropout(x, 0.5), y); })),
            "");
}

TEST(RowIndependenceTest, AnEvaluationSplitsUnlessAMetricComparesRows) {
  const auto obstacle = [](bool centres) {
    const auto model = [centres](const Features& in, Mode) {
      const Var scores = BatchNorm("bn", ReduceMean(in["x"], {2})), labels = in["label"];
      return ModelSpec{
          .loss = SoftmaxCrossEntropy(scores, labels),
          .metrics = {{"accuracy", Accuracy(scores, labels)},
                      {"f1", F1Score(scores, labels)},
                      {"auc", RocAuc(scores, labels)},
                      {"mae", Mae(scores, centres ? scores - ReduceMean(scores) : scores * 2)}}};
    };
    return WhyEvaluationCannotSplit(
               BuildModel(model, *FieldsOf(EightRows()), Mode::kEval, {}).value(), {})
        .value();
  };
  EXPECT_EQ(obstacle(false), "");
  EXPECT_THAT(obstacle(true), testing::HasSubstr("combines the rows"));
}

}  // namespace
}  // namespace scull
