// Defines the fast kernels that language models need. A chip can take only the gates whole, so
// there the other ops are decomposed.
#include "scull/executor/cpu/kernels/attention/cached_attention.h"
#include "scull/executor/cpu/kernels/language/gated.h"
#include "scull/executor/cpu/kernels/language/linear_cross_entropy.h"
#include "scull/executor/cpu/kernels/language/rotate.h"
#include "scull/executor/cpu/kernels/language/stored_weights.h"
#include "scull/executor/kernel_defs/layouts.h"

namespace scull::kernels {
namespace {

Claim ClaimRotate(const OpUse& op) {
  if (!IsFloat32AndNotEmpty(op) || std::ssize(op.inputs[0].dims) > kMaxRank) return std::nullopt;
  return cpu::RotateSpec{.pairs = op.inputs[1].dims.back()};
}

Written WriteRotate(const OpUse& op, KernelCall call, Views in, StepWriter& out) {
  auto& spec = call.spec.Edit<cpu::RotateSpec>();
  const Ints points(in[0].dims.begin(), in[0].dims.end() - 1);
  spec.points = ToExtent(points);
  for (size_t i = 0; Strides * strides : {&spec.x, &spec.cosines, &spec.sines}) {
    View& view = in[i++];
    if (view.buffer == View::kIndex || view.strides.back() != 1) view = out.RowMajorOf(view);
    Ints dims = points;
    dims.push_back(view.dims.back());
    view = view.BroadcastTo(dims);
    *strides = ToStrides({view.strides.begin(), view.strides.end() - 1});
  }
  return EmitOne(op, call, in, out);
}

Claim ClaimGated(const OpUse& op) {
  if (!IsFloat32AndNotEmpty(op)) return std::nullopt;
  const bool is_swish = op.attrs.String("activation") == "swish";
  return cpu::GatedSpec{op.inputs[0].size(), is_swish ? Activation::kSwish : Activation::kTanhGelu};
}

void SpellGated(const cpu::GatedSpec& spec, ChipCall& chip) {
  chip.SetRows(1, spec.count).activation = chip.Of(spec.activation);
}

Claim ClaimLinearCrossEntropy(const OpUse& op) {
  if (!IsFloat32AndNotEmpty(op)) return std::nullopt;
  const Ints& weights = op.inputs[1].dims;
  return cpu::LinearCrossEntropySpec{op.inputs[0].dims[0], weights[0], weights[1]};
}

Written WriteLinearCrossEntropy(const OpUse& op, KernelCall call, Views in, StepWriter& out) {
  in[2] = CheckedLabels(in[2], in[1].dims[0], out);
  return WriteRowMajor(op, call, in, out);
}

Cost LinearCrossEntropyCost(const cpu::LinearCrossEntropySpec& spec, const Traffic& traffic) {
  return {4 * static_cast<double>(spec.rows) * static_cast<double>(spec.classes * spec.width),
          traffic.bytes()};
}

Claim ClaimCachedAttention(const OpUse& op) {
  if (!IsFloat32AndNotEmpty(op)) return std::nullopt;
  const Ints& query = op.inputs[0].dims;
  const int64_t cache_rows = op.inputs[3].dims[0];
  return cpu::CachedAttentionSpec{.batch = query[0],
                                  .length = query[1],
                                  .heads = query[2],
                                  .key_heads = op.inputs[1].dims[2],
                                  .features = query[3],
                                  .cache_rows = cache_rows,
                                  .capacity = std::min(op.attrs.Int("capacity"), cache_rows),
                                  .window = op.attrs.Int("window"),
                                  .scale = static_cast<float>(op.attrs.Float("scale"))};
}

// How much of the cache it reads is known only when it runs. This counts half.
Cost CachedAttentionCost(const cpu::CachedAttentionSpec& spec, const Traffic&) {
  const auto elements = static_cast<double>(spec.batch * spec.features) *
                        static_cast<double>(spec.capacity + spec.length) / 2;
  return {4 * elements * static_cast<double>(spec.length * spec.heads),
          2 * sizeof(float) * elements * static_cast<double>(spec.key_heads)};
}

Claim ClaimExpand(const OpUse& op) {
  const OpUse::Operand& weights = op.outputs[0];
  if (weights.dtype != kFloat || weights.size() == 0) return std::nullopt;
  const bool has_bytes = op.attrs.Int("bits") == 8;
  return cpu::ExpandSpec{has_bytes ? cpu::WeightForm::kBlocks8 : cpu::WeightForm::kBlocks4,
                         weights.dims[0], weights.dims[1]};
}

Cost ThinProductCost(const cpu::ThinProductSpec& spec, const Traffic& traffic) {
  return {2 * static_cast<double>(spec.rows * spec.columns * spec.depth), traffic.bytes()};
}

}  // namespace

// x, cosines, sines -> y
constexpr KernelDef kRotate = {.name = "rotate",
                               .claim = ClaimRotate,
                               .write = WriteRotate,
                               .mixed = {MixedIn<cpu::RotateSpec>, {0}, {0}},
                               .cpu = SCULL_CPU_KERNEL(Rotate),
                               .lowers_to = {&kMap}};

// gate, x -> y
constexpr KernelDef kGated = {.name = "gated",
                              .claim = ClaimGated,
                              .write = WriteRowMajor,
                              .works_in_place = true,
                              .is_cheap_to_repeat = true,
                              .mixed = {MixedIn<cpu::GatedSpec>, {0, 1}, {0}},
                              .cpu = SCULL_CPU_KERNEL(Gated),
                              .chip = {SCULL_GATED, Typed<SpellGated>},
                              .lowers_to = {&kMap}};

// gate, x, dy -> dgate, dx
constexpr KernelDef kGatedGrad = {.name = "gated_grad",
                                  .claim = ClaimGated,
                                  .write = WriteRowMajor,
                                  .works_in_place = true,
                                  .mixed = {MixedIn<cpu::GatedSpec>, {0, 1, 2}, {0, 1}},
                                  .cpu = SCULL_CPU_KERNEL(GatedGrad),
                                  .chip = {SCULL_GATED_GRAD, Typed<SpellGated>},
                                  .lowers_to = {&kMap}};

// features, weights, labels -> losses, gradients
constexpr KernelDef kLinearCrossEntropy = {
    .name = "linear_cross_entropy",
    .claim = ClaimLinearCrossEntropy,
    .write = WriteLinearCrossEntropy,
    .cost = Typed<LinearCrossEntropyCost>,
    .last_output_is_optional = true,
    .mixed = {MixedIn<cpu::LinearCrossEntropySpec>, {0, 1}, {}, {0, 1}},
    .cpu = SCULL_CPU_KERNEL(LinearCrossEntropy),
    .scratch = Typed<cpu::LinearCrossEntropyScratchBytes>,
    .lowers_to = {&kMatmul, &kMap, &kReduce}};

// query, key, value, key cache, value cache, starts, past -> y
constexpr KernelDef kCachedAttention = {.name = "attention_with_cache",
                                        .claim = ClaimCachedAttention,
                                        .write = WriteRowMajor,
                                        .cost = Typed<CachedAttentionCost>,
                                        .mixed = {MixedIn<cpu::CachedAttentionSpec>, {}, {0}, {0}},
                                        .cpu = SCULL_CPU_KERNEL(CachedAttention),
                                        .scratch = Typed<cpu::CachedAttentionScratchBytes>,
                                        .lowers_to = {&kMatmul, &kMap, &kReduce}};

// codes, scales, optional levels -> weights
constexpr KernelDef kExpandBlocks = {.name = "expand_blocks",
                                     .claim = ClaimExpand,
                                     .write = WriteRowMajor,
                                     .mixed = {MixedIn<cpu::ExpandSpec>, {1}, {0}},
                                     .cpu = SCULL_CPU_KERNEL(ExpandWeights),
                                     .lowers_to = {&kMap}};

// x, weights, bias, addend, scales, levels -> y. ChooseThinProducts makes it of a product.
constexpr KernelDef kThinProduct = {
    .name = "thin_product", .cost = Typed<ThinProductCost>, .cpu = SCULL_CPU_KERNEL(ThinProduct)};

}  // namespace scull::kernels
