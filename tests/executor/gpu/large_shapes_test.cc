// Shapes that are large enough for an item to take a run of elements, and for tensor cores.
#include "scull/operators/nn/gated.h"
#include "scull/tests/executor/gpu/on_gpu.h"

namespace scull {
namespace {

constexpr double kTolerance = 1e-4;

TEST_F(Gpu, MapsInRunsTakeEveryKindOfOperand) {
  Comparison c;
  const Var x = c.Floats({40, 64}), wider = c.Floats({40, 67});
  c.Add("broadcast", x * c.Floats({64}) + c.Floats({40, 1}), kTolerance);
  c.Add("strided", x - Transpose(c.Floats({64, 40}), {1, 0}) + Slice(wider, 1, 1, 64));
  c.Add("unaligned", Slice(c.Floats({2561}), 0, 1, 2560) * 2);
  c.Add("runs of two", Where(c.Floats({70, 30}) < 0, c.Floats({70, 30}), c.Floats({30})));
  c.Add("joined", Concat({x, wider, x}, {.axis = 1}));
  c.Check({"map", "concat"});
}

TEST_F(Gpu, TheOpsOfALanguageModelMatchTheCpu) {
  Comparison c;
  const Vars inputs = {c.Floats({40, 64}) * 5, c.Floats({40, 64})};
  c.AddWithGradients("swish", Gated(inputs[0], inputs[1]), inputs, kTolerance);
  c.AddWithGradients("gelu", Gated(inputs[0], inputs[1], Gate::kTanhGelu), inputs, kTolerance);
  c.AddWithGradients("rotary", Rotary(inputs[1], {.heads = 2}), {inputs[1]}, kTolerance);
  const Var losses = LinearCrossEntropy(inputs[1], c.Floats({50, 64}), c.Integers({40}, -9, 50));
  c.AddWithGradients("loss", losses, {inputs[1]}, kTolerance);
  c.Check({"gated", "gated_grad", "cross_entropy"});
}

TEST_F(Gpu, ColumnTotalsMergeManyPieces) {
  Comparison c;
  for (const Ints& dims : {Ints{1, 12, 50, 41}, {2, 72, 9, 9}}) {
    const std::string name = Text("norm", dims[1]);
    const Var x = c.Floats(dims) + 300;
    const Var y = Swish(BatchNorm(name, x));
    c.AddWithGradients(name, y, {x}, 5e-4);
  }
  c.Add("sums", ReduceSum(c.Floats({700, 40}), Ints{0}), kTolerance);
  c.Check({"moments", "normalize", "normalize_grad", "reduce"});
}

TEST_F(Gpu, PoolsAndDepthwiseConvolutionsTakeRunsOfChannels) {
  Comparison c;
  const Var x = c.Floats({2, 12, 13, 11});
  c.AddWithGradients("max", MaxPool2D(x, {.kernel = 3, .stride = 2, .padding = 1}), {x},
                     kTolerance);
  c.AddWithGradients("mean", AvgPool2D(x, {.kernel = 2}), {x}, kTolerance);
  const Var y = Conv2D("depthwise", x,
                       {.channels = 12, .kernel = {3, 5}, .stride = 2, .padding = 2, .groups = 12});
  c.AddWithGradients("depthwise", y, {x, c.builder.Find("depthwise.weight")}, kTolerance);
  c.Check({"max_pool", "max_pool_grad", "avg_pool", "conv", "conv_input_grad", "conv_filter_grad"});
}

// One of cuDNN's engines got the filter's gradient of this shape wrong in the third digit.
TEST_F(Gpu, AFilterGradientOfFewChannelsHasAllItsDigits) {
  Comparison c;
  const Var x = c.Floats({22, 4, 12, 12});
  const Var y = Conv2D("conv", x, {.channels = 4, .kernel = 5, .padding = 2});
  c.AddWithGradients("conv", y, {c.builder.Find("conv.weight")}, kTolerance);
  c.Check({"conv_filter_grad"});
}

TEST_F(Gpu, AStridedConvolutionOfAPhotoMatchesTheCpuInBFloat16) {
  Comparison c;
  const Var x = c.Floats({2, 3, 31, 26}) / 4;
  const Var y = Conv2D(
      "stem", x, {.channels = 32, .kernel = {7, 5}, .stride = {2, 3}, .padding = {3, 1, 2, 2}});
  c.AddWithGradients("stem", y, {x, c.builder.Find("stem.weight")}, 0.03);
  c.Check({"conv", "conv_filter_grad"}, RunPrecision::kBFloat16);
}

TEST_F(Gpu, AttentionInBFloat16MatchesTheCpu) {
  Comparison c;
  // Heads lie side by side in a row, as a projection leaves them.
  const auto heads = [&](int64_t length, int64_t features) {
    return Transpose(c.Floats({1, length, 2, features}), {0, 2, 1, 3});
  };
  const Vars inputs = {heads(139, 24), heads(150, 24), heads(150, 40)};
  const auto add = [&](const std::string& name, const AttentionOptions& options) {
    c.AddWithGradients(name, ScaledDotProductAttention(inputs[0], inputs[1], inputs[2], options),
                       inputs, 0.01);
  };
  add("plain", {});
  add("causal", {.causal = true});
  // Some queries have every key hidden, or pushed so far down that their log sums lose all digits.
  const Var shown = c.Floats({139, 1}) < 0.8;
  add("padding", {.mask = shown & (c.Floats({1, 150}) < 0.5), .dropout = 0.25});
  add("large mask",
      {.mask = Cast(~shown, DType::kFloat32) * -1e30 + c.Floats({1, 150}), .dropout = 0.25});
  c.Check({"attention", "attention_grad"}, RunPrecision::kBFloat16);
}

}  // namespace
}  // namespace scull
