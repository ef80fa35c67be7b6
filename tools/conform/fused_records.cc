// These records are of several ops that the executor joins into one call: fused maps, epilogues,
// batch norm with its activation, and kernels whose operands are stored as bfloat16.
#include "scull/operators/operators.h"
#include "scull/tools/conform/sweeps.h"

namespace scull {
namespace {

using enum Form;
using S = const Ints&;

// This map has an index, constants, casts, a selection and two outputs.
Vars FusedMap(const Vars& x) {
  const Var position = Cast(Iota(x[0].builder(), x[0].shape(), 1), x[0].dtype());
  const Var sum = x[0] * x[1] + position / 8;
  return {Where(x[0] < x[2], sum, Maximum(x[1], 0.25) - x[2]), Tanh(sum) * 3};
}

// This is like Adam: it has three states, each read and written in place by one map.
Vars FusedUpdate(const Vars& x) {
  Builder builder = x[0].builder();
  const auto state = [&](const char* name) {
    return builder.State(name, ToInts(x[0].shape()), ConstantInit(0), x[0].dtype());
  };
  const Var weight = state("weight"), mean = state("mean"), square = state("square");
  const Var gradient = x[0] + weight / 4;
  const Var next_square = 0.75 * square + 0.25 * gradient * gradient;
  builder.Assign(mean, 0.5 * mean + 0.5 * gradient);
  builder.Assign(square, next_square);
  builder.Assign(weight, weight - x[1] * mean / Sqrt(next_square));
  return {};
}

// The products take over a bias, an addend and an activation, and the gradient of that.
Vars FusedProducts(const Vars& x) {
  const Var &rows = x[0], &weight = x[1], &bias = x[2];
  return {Matmul(Gelu(Matmul(rows, weight) + bias), weight) + bias + rows,
          Relu(Matmul(rows, weight, {.transpose_b = true}) + bias + rows)};
}

Var Padded3x3(const Var& images, const Var& filter) {
  return images.builder().Op("conv", {images, filter}, {{"pads", Ints{1, 1, 1, 1}}});
}

// x holds the images, a filter, a weight and a bias.
Var ConvAndNorm(const Vars& x) {
  const Var statistic = StopGradient(x[2] * x[2]);  // The running ones, which training ignores.
  return x[0].builder().Op("batch_norm", {Padded3x3(x[0], x[1]), x[2], x[3], statistic, statistic},
                           {{"epsilon", 1e-5}});
}

Vars FusedConvolutions(const Vars& x) {
  const Var block = Swish(ConvAndNorm(x));
  return {Gelu(Padded3x3(block, x[1]) + x[0])};
}

// A value is narrow only between two products. All these layers are smooth, since rounding would
// flip some of a ReLU's choices.
Vars MixedRows(const Vars& x) {
  const Var &rows = x[0], &weight = x[1], &bias = x[2];
  Var hidden = Gelu(Matmul(rows, weight) + bias);
  for (const bool centered : {true, false}) {
    hidden = rows.builder().Op("layer_norm", {hidden, bias + 2, bias},
                               {{"axis", -1}, {"centered", centered}, {"epsilon", 1e-5}});
  }
  return {Matmul(Matmul(hidden, weight) + bias, weight)};
}

Vars MixedAttention(const Vars& x) {
  const Var heads = Matmul(x[0], x[1]);
  return {Matmul(ScaledDotProductAttention(heads, x[0], heads), x[1]),
          Matmul(ScaledDotProductAttention(x[0], heads, heads, {.causal = true}), x[1])};
}

// The weights' range keeps the products' results near the size of their factors.
OpCase RowsCase(S s) {
  return {{In({s[0], s[1]}), In({s[1], s[1]}, -0.25, 0.25), In({s[1]}, -1, 1)}};
}

OpCase ImagesCase(S s) {
  return {
      {In(ToShape(s)), In({s[1], s[1], 3, 3}, -0.25, 0.25), In({s[1]}, 0.5, 1), In({s[1]}, -1, 1)}};
}

OpRecord Record(const char* name, Derivative derivative, Vars (*function)(const Vars&),
                bool is_mixed = false) {
  return {.type = name,
          .takes = kFloats,
          .derivative = derivative,
          .function = function,
          .is_mixed = is_mixed};
}

}  // namespace

std::vector<OpRecord> FusedRecords() {
  return {Record("fused_map", kNoGradient, FusedMap),
          Record("fused_update", kNoGradient, FusedUpdate),
          Record("fused_products", kDifferentiable, FusedProducts),
          Record("fused_convolutions", kDifferentiable, FusedConvolutions),
          Record("bfloat16_rows", kDifferentiable, MixedRows, true),
          Record("bfloat16_convolutions", kDifferentiable, FusedConvolutions, true),
          Record("bfloat16_attention", kDifferentiable, MixedAttention, true)};
}

void AddFusedSweeps(std::vector<Sweep>& all) {
  all.push_back({"fused_map",
                 [](S s) -> OpCase { return {{In(ToShape(s)), In({s[2]}), In({s[0], s[1], 1})}}; },
                 {{5, 33, 67}},
                 AllViews()});
  all.push_back({"fused_update",
                 [](S s) -> OpCase { return {{In(ToShape(s)), In({}, 0.5, 1)}}; },
                 {{67, 263}, {70001}},
                 {kTransposed}});
  all.push_back({"fused_products", RowsCase, {{67, 35}, {128, 64}}, {kOffset}});
  all.push_back({"fused_convolutions", ImagesCase, {{3, 19, 9, 7}, {2, 16, 8, 8}}});
  all.push_back({"bfloat16_rows", RowsCase, {{131, 67}, {128, 64}}, {kOffset}});
  all.push_back({"bfloat16_convolutions", ImagesCase, {{3, 19, 9, 7}, {2, 16, 16, 16}}});
  all.push_back(
      {"bfloat16_attention",
       [](S s) -> OpCase { return {{In(ToShape(s), -1, 1), In({s[3], s[3]}, -0.25, 0.25)}}; },
       {{2, 3, 35, 19}, {2, 2, 64, 64}}});
}

}  // namespace scull
