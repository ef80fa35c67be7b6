// Defines the fast kernels for attention and its gradient. They read their operands through
// strides, and each result lies in memory as its operand does, so splitting the heads and joining
// them again copies nothing.
#include "scull/executor/cpu/kernels/attention/attention.h"

#include <algorithm>

#include "scull/executor/kernel_defs/layouts.h"

namespace scull::kernels {
namespace {

using cpu::AttentionSpec;

// The inputs of the gradient op. The forward op has the first three, and then its mask.
enum Input : uint8_t { kQuery, kKey, kValue, kLogSums, kRowSums, kDy, kGradientsMask };
constexpr size_t kMask = kValue + 1;

// Dropout's random key and row offset come last, after any mask.
constexpr size_t kDropoutInputs = 2;

// An op whose mask needs a gradient is decomposed.
Claim ClaimAttention(const OpUse& op) {
  const Ints &query = op.inputs[kQuery].dims, &value = op.inputs[kValue].dims;
  if (!IsFloat32AndNotEmpty(op) || op.attrs.Flag("mask_gradient") || std::ssize(query) > kMaxRank)
    return std::nullopt;
  const double rate = op.attrs.Float("dropout");
  const size_t optional =
      op.inputs.size() - (op.type == "attention" ? kMask : size_t{kGradientsMask});
  Ints scores = query;
  scores.back() = value.end()[-2];
  return AttentionSpec{.batch = ToExtent(BatchOf(query)),
                       .queries = query.end()[-2],
                       .keys = value.end()[-2],
                       .features = query.back(),
                       .value_features = value.back(),
                       .scale = static_cast<float>(op.attrs.Float("scale")),
                       .causal = op.attrs.Flag("causal"),
                       .dropout = static_cast<float>(rate),
                       .kept_scale = static_cast<float>(rate < 1 ? 1 / (1 - rate) : 0),
                       .scores_per_row = ElementCount(scores) / scores[0],
                       .has_mask = optional == 1 || optional == 1 + kDropoutInputs};
}

cpu::Matrices MatricesOf(const View& view) {
  return {ToStrides(BatchOf(view.strides)), view.strides.end()[-2]};
}

// The view itself if the elements of each row are adjacent, and otherwise a copy.
View WithDenseRows(const View& view, StepWriter& out) {
  const bool dense =
      view.buffer != View::kIndex && (view.dims.back() == 1 || view.strides.back() == 1);
  return dense ? view : out.RowMajorOf(view);
}

// Readies the inputs that both kernels have, and puts their strides in the spec.
void ArrangeInputs(Views& in, size_t mask_at, AttentionSpec& spec, StepWriter& out) {
  if (in.size() >= mask_at + kDropoutInputs) {
    for (View& scalar : std::span(in).last(kDropoutInputs)) scalar = out.RowMajorOf(scalar);
  }
  if (in.size() == mask_at + kDropoutInputs) {
    in.insert(in.end() - kDropoutInputs, View());  // Stands for the mask.
  } else if (in.size() > mask_at) {
    View& mask = in[mask_at];
    Ints own = mask.dims.empty() ? Ints{1} : mask.dims, scores = in[kQuery].dims;
    own.back() = scores.back() = spec.keys;
    mask = WithDenseRows(mask.BroadcastTo(own), out).BroadcastTo(scores);
    spec.mask = MatricesOf(mask);
  }
  for (const Input input : {kQuery, kKey, kValue}) in[input] = WithDenseRows(in[input], out);
  spec.query = MatricesOf(in[kQuery]);
  spec.key = MatricesOf(in[kKey]);
  spec.value = MatricesOf(in[kValue]);
}

// New memory whose axes are in the order of `model`'s, if that keeps its rows dense.
View LaidOutLike(const View& model, const Ints& dims, StepWriter& out) {
  const AxisOrder order = model.NaturalOrder();
  const bool has_dense_rows = order.back() + 1 == std::ssize(order);
  return out.Temporary(kFloat, dims, has_dense_rows ? order : RowMajor(order.size()));
}

Written WriteAttention(const OpUse& op, KernelCall call, Views in, StepWriter& out) {
  auto& spec = call.spec.Edit<AttentionSpec>();
  ArrangeInputs(in, kMask, spec, out);
  const Ints& log_sums = op.outputs[1].dims;
  const Views results = {LaidOutLike(in[kQuery], op.outputs[0].dims, out),
                         out.Temporary(kFloat, log_sums, RowMajor(log_sums.size()))};
  spec.y = MatricesOf(results[0]);
  out.Emit(call, in, results);
  return results;
}

Written WriteAttentionGradient(const OpUse& op, KernelCall call, Views in, StepWriter& out) {
  auto& spec = call.spec.Edit<AttentionSpec>();
  ArrangeInputs(in, kGradientsMask, spec, out);
  for (const Input input : {kLogSums, kRowSums}) in[input] = out.RowMajorOf(in[input]);
  in[kDy] = WithDenseRows(in[kDy], out);
  Views results;
  for (const Input input : {kQuery, kKey, kValue})
    results.push_back(LaidOutLike(in[input], op.outputs[input].dims, out));
  spec.y = MatricesOf(in[kDy]);
  spec.dquery = MatricesOf(results[kQuery]);
  spec.dkey = MatricesOf(results[kKey]);
  spec.dvalue = MatricesOf(results[kValue]);
  out.Emit(call, in, results);
  return results;
}

// Attention is a product over the features and one over the values' features. Its gradient counts
// as two of each.
template <int kProducts>
Cost AttentionCost(const AttentionSpec& spec, const Traffic& traffic) {
  const auto rows = static_cast<double>(PointsOf(spec.batch) * spec.queries);
  const auto terms = static_cast<double>(spec.keys * (spec.features + spec.value_features));
  return {2 * kProducts * rows * terms, traffic.bytes()};
}

ScullMatrices ForChip(const cpu::Matrices& matrices) {
  ScullMatrices spelled{.row_stride = matrices.row_stride};
  std::ranges::copy(matrices.batch.of, spelled.batch_strides);
  return spelled;
}

void SpellAttention(const AttentionSpec& spec, ChipCall& chip) {
  chip.call.as.attention = {.batch = chip.Of(spec.batch),
                            .queries = spec.queries,
                            .keys = spec.keys,
                            .features = spec.features,
                            .value_features = spec.value_features,
                            .scale = spec.scale,
                            .causal = spec.causal,
                            .has_mask = spec.has_mask,
                            .dropout = spec.dropout,
                            .kept_scale = spec.kept_scale,
                            .scores_per_row = spec.scores_per_row,
                            .query = ForChip(spec.query),
                            .key = ForChip(spec.key),
                            .value = ForChip(spec.value),
                            .mask = ForChip(spec.mask),
                            .y = ForChip(spec.y),
                            .dquery = ForChip(spec.dquery),
                            .dkey = ForChip(spec.dkey),
                            .dvalue = ForChip(spec.dvalue)};
}

}  // namespace

// query, key, value, optional mask, optional random key and row offset -> y, log sums
constexpr KernelDef kAttention = {
    .name = "attention",
    .claim = ClaimAttention,
    .write = WriteAttention,
    .cost = Typed<AttentionCost<1>>,
    .mixed = {MixedIn<AttentionSpec>, {kQuery, kKey, kValue}, {0}, {kQuery, kKey, kValue}},
    .cpu = SCULL_CPU_KERNEL(Attention),
    .scratch = Typed<cpu::AttentionScratchBytes>,
    .chip = {SCULL_ATTENTION, Typed<SpellAttention>},
    .lowers_to = {&kMatmul, &kMap, &kReduce}};

// query, key, value, log sums, row sums, dy, and the same optional inputs -> dquery, dkey, dvalue
constexpr KernelDef kAttentionGrad = {.name = "attention_grad",
                                      .claim = ClaimAttention,
                                      .write = WriteAttentionGradient,
                                      .cost = Typed<AttentionCost<2>>,
                                      .mixed = {MixedIn<AttentionSpec>,
                                                {kQuery, kKey, kValue, kDy},
                                                {kQuery, kKey, kValue},
                                                {kQuery, kKey, kValue, kDy}},
                                      .cpu = SCULL_CPU_KERNEL(AttentionGrad),
                                      .scratch = Typed<cpu::AttentionGradScratchBytes>,
                                      .chip = {SCULL_ATTENTION_GRAD, Typed<SpellAttention>},
                                      .lowers_to = {&kMatmul, &kMap, &kReduce}};

}  // namespace scull::kernels
