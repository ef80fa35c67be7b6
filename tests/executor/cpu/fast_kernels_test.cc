// Each fast kernel against the ops' decompositions in float64, over sweeps of shapes.
#include <random>

#include "scull/tests/executor/cpu/kernel_checks.h"

namespace scull {
namespace {

using testing::Contains;
using testing::IsSupersetOf;
using testing::Not;

// Whether the convolution is Winograd's, which rounds differently.
bool UsesWinograd(const Model& model, Phase phase) {
  const Case fast(model, DType::kFloat32, phase);
  return fast.Run({}) != fast.Run({.passes = {.winograd = false}});
}

TEST(FastKernels, WinogradInAllThreeDirections) {
  // Batch, height, width, inputs, outputs and padding.
  constexpr int64_t kShapes[][6] = {{2, 12, 12, 32, 32, 1}, {3, 11, 18, 37, 43, 1},
                                    {5, 14, 9, 24, 70, 0},  {2, 10, 10, 48, 33, 2},
                                    {4, 8, 7, 140, 35, 1},  {4, 7, 8, 33, 150, 1},
                                    {9, 27, 28, 17, 32, 1}, {1, 12, 12, 40, 40, 4}};
  for (const auto& s : kShapes) {
    SCOPED_TRACE(testing::PrintToString(s));
    const Model model = [&](Operands& in) {
      return in.Conv(in.Fed({s[0], s[3], s[1], s[2]}), s[4], 3, 1, 1, s[5]);
    };
    EXPECT_TRUE(UsesWinograd(model, Phase::kInference));
    Check(model);
  }
}

TEST(FastKernels, ConvolutionsWithBatchNormOnBothSides) {
  // Size, channels, and the middle convolution's kernel, stride and groups.
  constexpr int64_t kShapes[][5] = {{12, 32, 3, 1, 1},  {11, 37, 3, 1, 1},  {9, 40, 1, 1, 1},
                                    {5, 270, 1, 1, 1},  {13, 24, 3, 2, 1},  {9, 20, 5, 1, 1},
                                    {16, 32, 3, 1, 32}, {15, 21, 3, 2, 21}, {9, 136, 5, 2, 136},
                                    {8, 32, 3, 1, 2}};
  for (const auto& s : kShapes) {
    SCOPED_TRACE(testing::PrintToString(s));
    const Model model = [&](Operands& in) {
      const Var x = Relu(in.Normalized(in.Conv(in.Fed({3, 5, s[0], s[0]}), s[1], 3)));
      return in.Normalized(in.Conv(x, s[1], s[2], s[3], s[4]));
    };
    const Names training = Check(model);
    EXPECT_THAT(training, testing::AllOf(Not(Contains("moments")), Not(Contains("normalize"))));
    // The two maps change the layout, in and out.
    EXPECT_THAT(Check(model, Phase::kInference),
                testing::ElementsAre("map", "conv", "conv", "map"));
  }
}

TEST(FastKernels, ResidualBlocks) {
  for (const int64_t kernel : {1, 3, 5}) {
    for (const int64_t groups : {1, 36}) {
      SCOPED_TRACE(Text(kernel, " in ", groups));
      const Model model = [&](Operands& in) {
        const Var x = Relu(in.Normalized(in.Conv(in.Fed({2, 3, 12, 11}), 36, 3)));
        const Var inner = Relu(in.Normalized(in.Conv(x, 36, kernel, 1, groups)));
        return Relu(in.Normalized(in.Conv(inner, 36, kernel, 1, groups)) + x);
      };
      Check(model);
      EXPECT_THAT(Check(model, Phase::kInference), Not(Contains("normalize")));
    }
  }
}

TEST(FastKernels, BatchNormAlone) {
  for (const Ints& dims : {Ints{2, 1},
                           {7, 3},
                           {33, 16},
                           {5, 19, 3},
                           {3, 8, 5, 7},
                           {2, 4, 3, 2, 3},
                           {9000, 5},
                           {300, 130}}) {
    SCOPED_TRACE(ToString(dims));
    EXPECT_THAT(Check([&](Operands& in) { return Relu(in.Normalized(in.Fed(dims))); }),
                IsSupersetOf({"moments", "normalize_grad"}));
    Check([&](Operands& in) { return Swish(in.Normalized(in.Fed(dims, 10))); });
  }
}

TEST(FastKernels, MomentsOfAConvolutionStayAccurateUnderALargeMean) {
  Operands in(DType::kFloat32);
  const Var image = in.builder.Op(
      "conv", {in.Fed({4, 8, 40, 40}), in.Weight({20, 8, 1, 1}), in.Weight({20}, 10000)});
  const Var ones = BroadcastTo(in.builder.Scalar(1), {20});
  const Var variance = in.builder.OpOutputs("batch_norm", {image, ones, ones, ones, ones})[2];
  const Var exact = Square(ReduceStd(Cast(image, DType::kFloat64), {.axes = {0, 2, 3}}));
  ASSERT_OK_AND_ASSIGN(const std::vector<Tensor> results, RunOnce({variance, exact}, in.feeds));
  EXPECT_LT(ErrorOf(results[0], results[1]), 1e-5);
}

// Such as a feature that is nearly always 0.
TEST(FastKernels, MomentsStayAccurateWhenTheFirstRowsLieFarOut) {
  for (const int64_t far_rows : {1, 20}) {
    for (const int64_t groups : {0, 1, 3}) {
      SCOPED_TRACE(Text(far_rows, " rows, and a convolution of ", groups, " groups"));
      Operands in(DType::kFloat32);
      Var x = Where(Iota(in.builder, {4000}, 0) < far_rows, in.Fed({3, 4000}, 100), 0);
      x = Reshape(x, {1, 3, 40, 100});
      if (groups > 0) x = in.Conv(x, 3, 1, 1, groups);
      const Var ones = BroadcastTo(in.builder.Scalar(1), {3});
      const Var variance = in.builder.OpOutputs("batch_norm", {x, ones, ones, ones, ones})[2];
      const Var exact = Square(ReduceStd(Cast(x, DType::kFloat64), {.axes = {0, 2, 3}}));
      ASSERT_OK_AND_ASSIGN(const std::vector<Tensor> results, RunOnce({variance, exact}, in.feeds));
      EXPECT_LT(ErrorOf(results[0], results[1]), 1e-4);
    }
  }
}

TEST(FastKernels, ProductsWithBiasResidualAndRelu) {
  constexpr int64_t kShapes[][3] = {{1, 10, 84},   {1, 70, 300},   {2, 33, 5},   {7, 16, 16},
                                    {64, 10, 128}, {13, 300, 270}, {200, 3, 40}, {800, 40, 30},
                                    {5, 7, 4200},  {790, 40, 530}};
  for (const auto& s : kShapes) {
    for (const bool transposed : {false, true}) {
      SCOPED_TRACE(Text(testing::PrintToString(s), transposed ? " transposed" : ""));
      const Model model = [&](Operands& in) {
        const Var x = in.Fed({s[0], s[2]}),
                  weight = in.Weight(transposed ? Ints{s[1], s[2]} : Ints{s[2], s[1]});
        const Var y = Matmul(x, weight, {.transpose_b = transposed}) + in.Weight({s[1]});
        return Relu(y + in.Fed({s[0], s[1]}));
      };
      Check(model);
      EXPECT_THAT(Check(model, Phase::kInference), testing::ElementsAre("matmul"));
    }
  }
}

TEST(FastKernels, RowKernels) {
  for (const Ints& dims : {Ints{1, 8}, {3, 9}, {70, 16}, {5, 77}, {130, 300}, {2, 2500}}) {
    SCOPED_TRACE(ToString(dims));
    for (const bool centered : {false, true}) {
      const Names kernels = Check([&](Operands& in) {
        const Var rows = Transpose(in.Fed({2, dims[0], dims[1]}, 3), {1, 0, 2});
        return in.builder.Op("layer_norm", {rows, in.Weight({dims[1]}), in.Weight({dims[1]})},
                             {{"centered", centered}});
      });
      for (const char* kernel : {"layer_norm", "layer_norm_grad"})
        EXPECT_EQ(std::ranges::count(kernels, kernel), centered ? 1 : 0);
    }
    EXPECT_THAT(Check([&](Operands& in) { return Softmax(in.Fed(dims) * 9); }),
                Contains("softmax"));
    for (const char* form : {"none", "tanh"})
      EXPECT_THAT(Check([&](Operands& in) { return Gelu(in.Fed(dims) * 7, {form}); }),
                  Contains("gelu"));
    EXPECT_THAT(Check([&](Operands& in) {
                  const Var labels =
                      Remainder(Iota(in.builder, {dims[0]}, 0) * 5 + 3, dims[1] + 1) -
                      1;  // Some are ignored.
                  return in.builder.Op("softmax_cross_entropy", {in.Fed(dims) * 9, labels});
                }),
                IsSupersetOf({"cross_entropy", "cross_entropy_grad"}));
  }
}

TEST(FastKernels, AttentionWithEveryMaskAndDropout) {
  // Heads, queries, keys, features, and the values' features.
  constexpr int64_t kShapes[][5] = {{1, 1, 1, 1, 1},      {2, 5, 9, 3, 7},     {3, 16, 16, 16, 32},
                                    {1, 140, 77, 20, 20}, {2, 70, 150, 40, 8}, {1, 1100, 20, 4, 4}};
  for (const auto& s : kShapes) {
    for (int variant = 0; variant < 6; ++variant) {
      SCOPED_TRACE(Text(testing::PrintToString(s), " variant ", variant));
      EXPECT_THAT(
          Check([&](Operands& in) {
            const auto heads = [&](int64_t length, int64_t width) {
              return Transpose(in.Fed({2, length, s[0], width}), {0, 2, 1, 3});
            };
            const Var query = heads(s[1], s[3]), key = heads(s[2], s[3]), value = heads(s[2], s[4]);
            AttentionOptions options{.causal = variant % 2 == 1};
            options.dropout = variant >= 4 ? 0.3 : 0;
            // Either some keys are hidden, or all the keys of some queries.
            if (variant >= 2 && variant <= 4)
              options.mask = in.builder.Constant(in.Next(
                                 variant % 2 == 0 ? Ints{2, 1, 1, s[2]} : Ints{s[1], 1}, 0)) > -0.5;
            return ScaledDotProductAttention(query, key, value, options);
          }),
          IsSupersetOf({"attention", "attention_grad"}));
    }
  }
}

TEST(FastKernels, ANanReachesTheResultThroughEveryFusedRelu) {
  for (const Phase phase : {Phase::kTraining, Phase::kInference}) {
    for (const int64_t groups : {1, 32}) {
      Case net(
          [&](Operands& in) {
            return Relu(in.Conv(Relu(in.Normalized(in.Conv(in.Fed({2, 4, 12, 12}), 32, 1))), 32, 3,
                                1, groups));
          },
          DType::kFloat32, phase);
      net.operands.feeds["x0"].mutable_data<float>()[0] = NAN;
      EXPECT_TRUE(std::isnan(net.Run({})[0].At(0)));
    }
  }
}

}  // namespace
}  // namespace scull
