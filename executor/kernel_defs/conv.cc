// Defines the fast kernels for a convolution and its two gradients. Besides the operands that are
// listed, each has the further ones of cpu::FusedOperands.
#include "scull/executor/cpu/kernels/conv/conv.h"

#include "scull/executor/kernel_defs/layouts.h"

namespace scull::kernels {
namespace {

using cpu::ConvSpec;

Claim SpecFor(const OpUse& op, const OpUse::Operand& image, const Ints& filter) {
  if (image.dtype != kFloat || image.dims.size() > kMostImageRank) return std::nullopt;
  const auto [height, width] =
      PlaneWindow(image.dims, {filter.begin() + 2, filter.end()}, op.attrs);
  const Fusion fusion{.bias = op.inputs.size() > 2};
  return ConvSpec{image.dims[0], image.dims[1], filter[0], op.attrs.Int("groups"),
                  height,        width,         fusion};
}

// Images have their channels last. The bias, and the filter at position kFilter, are row-major.
template <size_t kFilter>
Written WriteConv(const OpUse& op, KernelCall call, Views in, StepWriter& out) {
  return WriteDense(op, call, in, out, [](size_t rank, size_t position) {
    return position == kFilter || rank == 1 ? RowMajor(rank) : ChannelsLast(rank);
  });
}

int64_t InputChannels(const ConvSpec& spec) { return spec.in_channels; }

void SpellConv(const ConvSpec& spec, ChipCall& chip) {
  chip.SetFusion(spec.fusion);
  chip.call.as.conv = {
      chip.Size(spec.batch), chip.Size(spec.in_channels), chip.Size(spec.out_channels),
      spec.groups,           chip.Of(spec.height),        chip.Of(spec.width),
      spec.fusion.bias};
}

}  // namespace

// x, filter -> y
constexpr KernelDef kConv = {
    .name = "conv",
    .claim = [](const OpUse& op) { return SpecFor(op, op.inputs[0], op.inputs[1].dims); },
    .write = WriteConv<1>,
    .cost = Typed<ConvCost<ConvSpec>>,
    .fusion = FusionIn<ConvSpec>,
    .channels = [](const KernelSpec& spec) { return spec.As<ConvSpec>().out_channels; },
    .mixed = {MixedIn<ConvSpec>, {0, 3}, {0}, {0}},
    .cpu = SCULL_CPU_KERNEL(Conv),
    .supports = Typed<cpu::ConvSupports>,
    .scratch = Typed<cpu::ConvScratchBytes>,
    .packing = Typed<cpu::ConvPacking>,
    .chip = {SCULL_CONV, Typed<SpellConv>},
    .lowers_to = {&kUnfold, &kMatmul}};

// dy, filter -> dx
constexpr KernelDef kConvInputGrad = {
    .name = "conv_input_grad",
    .claim = [](const OpUse& op) { return SpecFor(op, op.outputs[0], op.inputs[1].dims); },
    .write = WriteConv<1>,
    .cost = Typed<ConvCost<ConvSpec>>,
    .fusion = FusionIn<ConvSpec>,
    .channels = Typed<InputChannels>,
    .mixed = {MixedIn<ConvSpec>, {0, 3}, {0}, {0}},
    .cpu = SCULL_CPU_KERNEL(ConvInputGrad),
    .supports = Typed<cpu::ConvInputGradSupports>,
    .scratch = Typed<cpu::ConvInputGradScratchBytes>,
    .chip = {SCULL_CONV_INPUT_GRAD, Typed<SpellConv>},
    .lowers_to = {&kFold, &kMatmul}};

// x, dy -> dfilter
constexpr KernelDef kConvFilterGrad = {
    .name = "conv_filter_grad",
    .claim = [](const OpUse& op) { return SpecFor(op, op.inputs[0], op.outputs[0].dims); },
    .write = WriteConv<2>,
    .cost = Typed<ConvCost<ConvSpec>>,
    .fusion = FusionIn<ConvSpec>,
    .channels = Typed<InputChannels>,
    .mixed = {MixedIn<ConvSpec>, {0, 1}, {}, {0, 1}},
    .cpu = SCULL_CPU_KERNEL(ConvFilterGrad),
    .supports = Typed<cpu::ConvFilterGradSupports>,
    .scratch = Typed<cpu::ConvFilterGradScratchBytes>,
    .chip = {SCULL_CONV_FILTER_GRAD, Typed<SpellConv>},
    .lowers_to = {&kUnfold, &kMatmul}};

}  // namespace scull::kernels
