// Norms, softmax, activations, attention and epilogues, in float32 and with bfloat16 operands.
#include <limits>

#include "scull/tests/executor/gpu/on_gpu.h"

namespace scull {
namespace {

constexpr float kNan = std::numeric_limits<float>::quiet_NaN();
constexpr float kInfinity = std::numeric_limits<float>::infinity();
constexpr double kTolerance = 3e-5;

using Activation = Var (*)(const Var& x);
const std::pair<const char*, Activation> kActivations[] = {
    {"relu", [](const Var& x) { return Relu(x); }},
    {"relu6", [](const Var& x) { return Minimum(Relu(x), 6); }},
    {"hard swish", [](const Var& x) { return HardSwish(x); }},
    {"swish", [](const Var& x) { return Swish(x); }},
    {"gelu", [](const Var& x) { return Gelu(x); }},
    {"tanh gelu", [](const Var& x) { return Gelu(x, {.approximate = "tanh"}); }}};

// Adds the layer's result, and its gradients for x and for the parameters that it makes.
void AddLayer(Comparison& c, const std::string& name, const Var& x,
              const std::function<Var()>& layer, double tolerance = kTolerance) {
  const size_t earlier = c.builder.Parameters().size();
  const Var y = layer();
  Vars inputs = c.builder.Parameters();
  inputs.erase(inputs.begin(), inputs.begin() + earlier);
  inputs.push_back(x);
  c.AddWithGradients(name, y, inputs, tolerance);
}

TEST_F(Gpu, RowKernelsMatchTheCpu) {
  Comparison c;
  // A row has one lane, several, or a whole work-group.
  for (const Ints& dims : {Ints{300, 8}, {5, 67}, {2, 2501}}) {
    const std::string name = Text("width", dims[1]);
    const Var x = c.Floats(dims) * 4 + 1;
    for (const bool centered : {true, false}) {
      const Vars inputs = {x, c.Floats({dims[1]}), c.Floats({dims[1]})};
      const Attrs attrs = {{"axis", -1}, {"centered", centered}, {"epsilon", 1e-5}};
      c.AddWithGradients(name + " norm", c.builder.Op("layer_norm", inputs, attrs), inputs,
                         kTolerance);
    }
    c.Add(name + " softmax", Softmax(x), kTolerance, 1e-6);
    const Var labels = c.Integers({dims[0]}, 0, dims[1]);
    c.AddWithGradients(name + " loss", c.builder.Op("softmax_cross_entropy", {x, labels}), {x},
                       kTolerance);
  }
  std::vector<float> hard(4 * 8, 1);
  hard[0] = kNan;
  hard[9] = -kInfinity;
  hard[18] = kInfinity;
  hard[27] = 1000;
  c.Add("hard softmax", Softmax(c.Input(*Tensor::FromValues({4, 8}, hard))), kTolerance);
  c.Check({"layer_norm", "layer_norm_grad", "rms_norm", "rms_norm_grad", "softmax", "cross_entropy",
           "cross_entropy_grad"});
}

TEST_F(Gpu, ActivationsAndBatchNormMatchTheCpu) {
  Comparison c;
  const Var hard = c.Input(Floats({9}, {kNan, kInfinity, -100, -3, 0, 3, 6, 100, 0.5}));
  const Var images = c.Floats({3, 5, 4, 7}) * 3 + 50;
  for (const auto& [name, activation] : kActivations) {
    const Var x = c.Floats({301}) * 8;
    c.AddWithGradients(name, activation(x), {x}, kTolerance);
    c.Add(Text(name, " of hard values"), activation(hard), kTolerance);
    const std::string norm = Text("norm", c.builder.Parameters().size());
    AddLayer(c, norm, images, [&] { return activation(BatchNorm(norm, images)); }, 2e-4);
  }
  const Var x = c.Floats({2, 3, 40, 31});
  AddLayer(c, "residual", x, [&] { return Relu(BatchNorm("residual", x) + x); }, 2e-4);
  c.Check({"activation", "gelu", "moments", "normalize", "normalize_grad"});
}

TEST_F(Gpu, EpiloguesMatchTheCpu) {
  Comparison c;
  const Var rows = c.Floats({37, 29}), images = c.Floats({2, 16, 5, 6});
  AddLayer(c, "bias", rows, [&] { return Linear("bias", rows, {.units = 19}); });
  AddLayer(c, "addend", rows, [&] { return Linear("addend", rows, {.units = 29}) + rows; });
  AddLayer(c, "relu", rows, [&] { return Relu(Linear("relu", rows, {.units = 29}) + rows); });
  AddLayer(c, "pulled back", rows,
           [&] { return Linear("down", Gelu(Linear("up", rows, {.units = 48})), {.units = 7}); });
  AddLayer(c, "conv", images, [&] {
    return Relu(Conv2D("conv", images, {.channels = 16, .kernel = 3, .padding = 1}) + images);
  });
  const Var odd_bias = Slice(c.Floats({20}), 0, 1, 19);
  c.Add("bias at an odd offset", Matmul(rows, c.Floats({29, 19})) + odd_bias, kTolerance);
  Tensor spoiled = RandomTensor({37, 29}, 1);
  spoiled.mutable_data<float>()[40] = kNan;
  c.Add("NaN through a relu", Relu(Linear("nan", c.Input(spoiled), {.units = 19})), kTolerance);
  c.Check({"matmul", "conv", "conv_input_grad"});
}

TEST_F(Gpu, AttentionMatchesTheCpu) {
  Comparison c;
  // Heads lie side by side in a row, as a projection leaves them.
  const auto heads = [&](int64_t length, int64_t features) {
    return Transpose(c.Floats({2, length, 3, features}), {0, 2, 1, 3});
  };
  const Vars inputs = {heads(19, 16), heads(37, 16), heads(37, 9)};
  const auto add = [&](const std::string& name, const AttentionOptions& options) {
    c.AddWithGradients(name, ScaledDotProductAttention(inputs[0], inputs[1], inputs[2], options),
                       inputs, kTolerance);
  };
  add("plain", {});
  add("causal", {.causal = true});
  add("padding", {.mask = c.Floats({2, 1, 1, 37}) < 0.5, .dropout = 0.25});
  add("hidden queries", {.mask = c.Floats({19, 1}) < 0.5});
  const Var lone = c.Floats({5, 3});
  c.AddWithGradients("no batch", ScaledDotProductAttention(lone, lone, lone), {lone}, kTolerance);
  c.Check({"attention", "attention_grad"});
}

TEST_F(Gpu, BFloat16IsRoundedAndMovedAsOnTheCpu) {
  Comparison c;
  const Var hard = c.Input(
      Floats({8}, {kNan, -kInfinity, 3.4e38F, 1 + 0x1p-8F, 1 + 0x3p-8F, -0.0F, 0.1F, -1e-30F}));
  c.Add("rounded", Cast(hard, DType::kBFloat16));
  const Var table = c.Input(*RandomTensor({67, 80}, 1).Cast(DType::kBFloat16));
  c.Add("gathered", GatherAlong(table, c.Integers({9, 1}, 0, 67), 0));
  c.Add("widened", Cast(table, DType::kFloat32) * 3);
  c.Add("a narrow factor", Matmul(c.Floats({33, 67}), Cast(table, DType::kFloat32)), kTolerance);
  c.Check({"map", "gather", "matmul"});
}

// Between two products, a value is stored narrow. The layers are smooth, so no rounding flips a
// mask.
TEST_F(Gpu, KernelsTakeNarrowOperands) {
  constexpr double kNarrowTolerance = 0.04;
  Comparison c;
  const Var rows = c.Floats({3, 24, 32}), images = c.Floats({2, 16, 9, 8});
  const auto between_products = [&](const std::string& name,
                                    const std::function<Var(const Var&)>& layer) {
    AddLayer(
        c, name, rows,
        [&] {
          return Linear(name + "_out", layer(Linear(name + "_in", rows, {.units = 32})),
                        {.units = 8}) /
                 8;
        },
        kNarrowTolerance);
  };
  between_products("layer_norm", [](const Var& x) { return Gelu(LayerNorm("norm", x)); });
  between_products("rms_norm", [](const Var& x) { return RmsNorm("rms", x) + x; });
  between_products("attention",
                   [](const Var& x) { return x + MultiHeadAttention("all", x, {.heads = 2}); });
  between_products("causal", [](const Var& x) {
    return MultiHeadAttention("past", x, {.heads = 2, .causal = true});
  });
  AddLayer(
      c, "convolutions", images,
      [&] {
        const ConvOptions same = {.channels = 16, .kernel = 3, .padding = 1, .bias = false};
        Var x = Swish(BatchNorm("batch", Conv2D("first", images, same)));
        x = Conv2D("depthwise", x, {.channels = 16, .kernel = 3, .padding = 1, .groups = 16});
        x = Conv2D("uneven", x, {.channels = 16, .kernel = 2, .padding = {1, 0, 0, 1}});
        return Conv2D("last", x, {.channels = 16, .kernel = 1}) / 8;
      },
      kNarrowTolerance);
  const Var wide = Conv2D("before_pool", c.Floats({2, 16, 17, 17}), {.channels = 16, .kernel = 1});
  c.Add("pool", Conv2D("after_pool", MaxPool2D(wide, {.kernel = 2}), {.channels = 16, .kernel = 1}),
        kNarrowTolerance);
  c.Check({"layer_norm", "rms_norm", "attention", "normalize", "conv", "max_pool"},
          RunPrecision::kBFloat16);
}

}  // namespace
}  // namespace scull
