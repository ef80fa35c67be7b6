// What the norms, attention and recurrent layers do in the cases that fixtures cannot show.
#include <cmath>
#include <limits>
#include <numeric>
#include <random>

#include "scull/framework/transforms.h"
#include "scull/operators/operators.h"
#include "scull/tests/operators/harness.h"
#include "scull/tests/support/matchers.h"

namespace scull {
namespace {

using enum DType;
using testing::Each;
using testing::ElementsAre;
using Values = std::vector<double>;

Tensor Normal(const Ints& dims, double mean = 0) {
  std::mt19937 random(1);
  std::normal_distribution<double> normal(mean);
  Values values(ElementCount(dims));
  for (double& value : values) value = normal(random);
  return TensorOf(dims, values);
}

// The sum of squared distances from the mean.
double Scatter(const Tensor& tensor) {
  const Values values = DoublesOf(tensor);
  const double mean =
      std::accumulate(values.begin(), values.end(), 0.0) / static_cast<double>(values.size());
  double sum = 0;
  for (const double value : values) sum += (value - mean) * (value - mean);
  return sum;
}

MATCHER(IsFiniteNumber, "") { return std::isfinite(arg); }

TEST(Norms, KeepTheVarianceOfValuesFarFromZero) {
  for (const int64_t count : {64, 1000, 100'000}) {
    SCOPED_TRACE(count);
    Builder builder(StandardOps());
    const Var x = builder.Input("x", kFloat32, {count, 1});
    AddResults(builder, {BatchNorm("batch", x, {.momentum = 1}),
                         LayerNorm("layer", Reshape(x, {1, count}))});
    const Tensor values = Normal({count, 1}, 10'000);
    ASSERT_OK_AND_ASSIGN(const TensorMap results, Results(builder, {{"x", values}}));
    const auto size = static_cast<double>(count);
    EXPECT_NEAR(results.at("next.batch.running_var").At(0), Scatter(values) / (size - 1), 1e-3);
    EXPECT_NEAR(Scatter(results.at("y0")) / size, 1, 1e-3);
    EXPECT_NEAR(Scatter(results.at("y1")) / size, 1, 1e-3);
  }
}

TEST(L2Norm, IsFiniteOnARowOfZeros) {
  Builder builder(StandardOps());
  const Var x = builder.Input("x", kFloat32, {2, 2});
  AddResults(builder, {L2Norm(x)}, {{"x", x}});
  ASSERT_OK_AND_ASSIGN(
      const TensorMap results,
      Results(builder, {{"x", TensorOf({2, 2}, {0, 0, 0, 2})}, {"dy0", Normal({2, 2})}}));
  EXPECT_THAT(DoublesOf(results.at("y0")), ElementsAre(0, 0, 0, 1));
  EXPECT_THAT(DoublesOf(results.at("d.x")), Each(IsFiniteNumber()));
}

// A dense layer with batch norm, whose output is y0, then a head with dropout, whose output is y1.
class BatchNormModel : public testing::Test {
 protected:
  void Build(const std::vector<std::string>& frozen = {}) {
    Builder builder(StandardOps());
    builder.Freeze(frozen);
    const Var x = builder.Input("x", kFloat32, {"n", 3});
    const Var features = BatchNorm("backbone.norm", Linear("backbone.fc", x, {.units = 2}));
    const Var y = Linear("head", Dropout(features, 0.5), {.units = 1});
    AddResults(builder, {features, y});
    Minimize(ReduceSum(Square(y - 1)), AdamW());
    train_ = builder.Build().value().main;
    test_ = CloneForTest(train_).value();
    state_ = FirstState(builder).value();
  }

  // Keeps the state that the run leaves.
  TensorMap Run(const Program& program, int64_t rows) {
    TensorMap values = state_;
    values["x"] = Normal({rows, 3}, 2);
    TensorMap results = Results(FastExecutor(), program, values).value();
    for (auto& [name, value] : state_) {
      if (results.contains("next." + name)) value = results.at("next." + name);
    }
    return results;
  }

  Program train_, test_;
  TensorMap state_;
};

TEST_F(BatchNormModel, EvaluationUsesTheStoredStatisticsAndChangesNothing) {
  Build();
  Run(train_, 32);
  const TensorMap trained = state_;
  EXPECT_THAT(DoublesOf(trained.at("backbone.norm.running_mean")), Each(testing::Ne(0)));
  const TensorMap first = Run(test_, 8);
  EXPECT_TRUE(Run(test_, 8) == first);
  EXPECT_TRUE(state_ == trained);
  ExpectClose(Run(test_, 2), {{"y1", *first.at("y1").Rows(0, 2)}});
}

TEST_F(BatchNormModel, AFrozenBackboneStaysAsItIsAndActsAsInEvaluation) {
  Build({"backbone.*"});
  state_["backbone.norm.running_mean"] = TensorOf({2}, {0.5, -1});
  const TensorMap before = state_;
  for (int step = 0; step < 3; ++step) {
    const Tensor evaluated = Run(test_, 8).at("y0");
    ExpectClose(Run(train_, 8), {{"y0", evaluated}});
  }
  for (const char* name : {"fc.weight", "fc.bias", "norm.weight", "norm.bias", "norm.running_mean",
                           "norm.running_var"}) {
    EXPECT_TRUE(state_.at(Text("backbone.", name)) == before.at(Text("backbone.", name))) << name;
  }
  EXPECT_FALSE(state_.at("head.weight") == before.at("head.weight"));
}

TEST_F(BatchNormModel, ABatchOfOneRowOrNoneUsesTheRunningStatisticsAndKeepsThem) {
  Build();
  Run(train_, 32);
  const TensorMap before = state_;
  for (const int64_t rows : {1, 0}) {
    const Tensor evaluated = Run(test_, rows).at("y0");
    ExpectClose(Run(train_, rows), {{"y0", evaluated}});
    for (const auto& [name, value] : state_) {
      EXPECT_THAT(DoublesOf(value), Each(IsFiniteNumber())) << name;
      EXPECT_TRUE(!MatchesPattern(name, "*.running_*") || value == before.at(name)) << name;
    }
  }
}

TEST(Attention, AFullyMaskedRowGivesZerosAndFiniteGradients) {
  Builder builder(StandardOps());
  const Var x = builder.Input("x", kFloat32, {2, 2, 2});
  const Var padding = builder.Constant(TensorOf({2, 2}, {1, 1, 0, 1}, kBool));
  AddResults(builder,
             {MultiHeadAttention("layer", x, {.heads = 2}, {.key_padding_mask = padding}),
              ScaledDotProductAttention(x, x, x, {.mask = Unsqueeze(~padding, 1)})},
             {{"x", x}});
  const Tensor values = TensorOf({2, 2, 2}, {1, 2, 3, 4, 5, 6, 7, 8});
  ASSERT_OK_AND_ASSIGN(const TensorMap results,
                       Results(builder, {{"x", values}, {"dy0", values}, {"dy1", values}}));
  EXPECT_THAT(DoublesOf(*results.at("y0").Rows(0, 1)), Each(0));
  EXPECT_THAT(DoublesOf(results.at("y1")), ElementsAre(0, 0, 0, 0, 5, 6, 5, 6));
  EXPECT_THAT(DoublesOf(*results.at("d.x").Rows(0, 1)), Each(0));
  EXPECT_THAT(DoublesOf(results.at("d.x")), Each(IsFiniteNumber()));
}

TEST(Attention, ARowOfLargeFiniteMasksHasTheGradientOfItsSoftmax) {
  // A mask that needs a gradient takes the decomposition, and the other the fast kernel.
  for (const bool mask_trains : {false, true}) {
    for (const double low : {-1e9, double{std::numeric_limits<float>::lowest()}}) {
      SCOPED_TRACE(Text("a mask of ", low, mask_trains ? " that trains" : ""));
      const auto results = [&](bool spelled_out) {
        Builder builder(StandardOps());
        const Var x = builder.Input("x", kFloat32, {1, 20, 4});
        const Var mask = builder.Input("mask", kFloat32, {20, 1});
        const Var y = spelled_out ? Matmul(Softmax(Matmul(x, x, {.transpose_b = true}) + mask), x)
                                  : ScaledDotProductAttention(x, x, x, {.mask = mask, .scale = 1});
        AddResults(builder, {y}, {{"x", x}, {"mask", mask_trains ? mask : x}});
        Values masks(20, 0);
        std::fill(masks.begin() + 12, masks.end(), low);
        const Tensor values = Normal({1, 20, 4});
        return Results(builder,
                       {{"x", values}, {"mask", TensorOf({20, 1}, masks)}, {"dy0", values}});
      };
      ASSERT_OK_AND_ASSIGN(const TensorMap actual, results(false));
      ASSERT_OK_AND_ASSIGN(const TensorMap expected, results(true));
      EXPECT_THAT(DoublesOf(actual.at("d.x")),
                  testing::Pointwise(testing::DoubleNear(1e-4), DoublesOf(expected.at("d.x"))));
    }
  }
}

TEST(Lstm, IgnoresWhatThePaddingHoldsAndRefusesALengthPastTheEnd) {
  Builder builder(StandardOps());
  const Var x = builder.Input("x", kFloat32, {"n", "t", 1});
  const Var lengths = builder.Input("lengths", kInt64, {"n"});
  const Var last =
      Lstm("lstm", x, {.units = 1, .bidirectional = true}, {.lengths = lengths}).hidden;
  AddResults(builder, {last}, {{"weight", builder.Find("lstm.weight_ih_l0")}});
  const auto run = [&](const Values& sequence, double length) {
    return Results(builder, {{"x", TensorOf({1, std::ssize(sequence), 1}, sequence)},
                             {"lengths", TensorOf({1}, {length})},
                             {"dy0", TensorOf({1, 2}, {1, 2})}});
  };
  ExpectClose(run({1, 2, NAN}, 2).value(), run({1, 2}, 2).value());
  EXPECT_THAT(DoublesOf(run({1, 2}, 0)->at("y0")), Each(0));
  EXPECT_ERROR(run({1, 2}, 3), "lstm", "length 3");
}

TEST(PositionEmbedding, RefusesASequenceLongerThanItsTable) {
  Builder builder(StandardOps());
  const Var x = builder.Input("x", kFloat32, {"n", "t", 1});
  AddResults(builder, {PositionEmbedding("places", x, {.max_length = 4})});
  EXPECT_ERROR(Results(builder, {{"x", Normal({1, 5, 1})}}), "places", "5 positions", "size is 4");
}

TEST(Layers, NameTheBadOptionOrShape) {
  const auto error = [](const Shape& shape, const std::function<void(const Var&)>& layer) {
    Builder builder(StandardOps());
    layer(builder.Input("x", kFloat32, shape));
    return builder.Build().status();
  };
  using X = const Var&;
  const Shape image = {"n", 6, 4, 4}, sequence = {"n", "t", 6};
  EXPECT_ERROR(error(image, [](X x) { BatchNorm("a", x, {.momentum = 2}); }), "'a'",
               "momentum is 2");
  EXPECT_ERROR(error({6}, [](X x) { BatchNorm("a", x); }), "'a'", "[batch, channels");
  EXPECT_ERROR(error(image, [](X x) { GroupNorm("a", x, {.groups = 4}); }), "'a'", "groups is 4");
  EXPECT_ERROR(error(sequence, [](X x) { LayerNorm2D("a", x); }), "'a'", "[t, 6]", "fixed sizes");
  EXPECT_ERROR(error(image, [](X x) { DepthwiseConv2D("a", x, {.kernel = 3, .multiplier = 0}); }),
               "'a'", "multiplier is 0");
  EXPECT_ERROR(error(image, [](X x) { DynamicDepthwiseConv2D(x, x); }), "a multiple of 6");
  EXPECT_ERROR(error(image,
                     [](X x) {
                       ConvTranspose2D("a", x, {.channels = 1, .kernel = 2, .output_padding = 1});
                     }),
               "'a'", "output_padding is 1");
  EXPECT_ERROR(error(image, [](X x) { AdaptiveAvgPool2D(x, {.size = 0}); }), "size is [0]");
  EXPECT_ERROR(error(image, [](X x) { Resize(x, {.size = 2, .mode = "cubic"}); }), "mode is cubic");
  EXPECT_ERROR(error(image, [](X x) { Resize(x, {.scale = 0.1}); }), "cannot resize axis 3");
  EXPECT_ERROR(error(sequence, [](X x) { MultiHeadAttention("a", x, {.heads = 4}); }), "'a'",
               "heads is 4", "width 6");
  EXPECT_ERROR(error(image, [](X x) { Gru("a", x, {.units = 2}); }), "'a'", "[batch, length");
  EXPECT_ERROR(error(sequence, [](X x) { Lstm("a", x, {.units = 2}, {.cell = x, .lengths = x}); }),
               "'a'", "lengths is [n, t, 6], expected [n]");
  EXPECT_ERROR(error(sequence, [](X x) { Lstm("a", x, {.units = 2}, {.cell = x}); }), "'a'",
               "expected float32[n, 2]");
  EXPECT_ERROR(error({"n", 6}, [](X x) { DotInteraction({x}); }), "2 or more");
}

}  // namespace
}  // namespace scull
