// Defines the fast kernels that take each row by itself: layer norm, softmax and cross-entropy.
#include "scull/executor/cpu/kernels/rows/row_kernels.h"
#include "scull/executor/kernel_defs/layouts.h"

namespace scull::kernels {
namespace {

// Narrower rows would leave most of a vector's lanes idle, which the decomposition does not.
constexpr int64_t kLeastSoftmaxWidth = 8;

// The op is an RMS norm if it is not centered.
Claim ClaimLayerNorm(const OpUse& op) {
  if (!IsFloat32AndNotEmpty(op) || !op.attrs.Flag("centered")) return std::nullopt;
  const int64_t width = op.inputs[1].size();
  return cpu::RowsSpec{op.inputs[0].size() / width, width, EpsilonOf(op)};
}

// For softmax along the last axis, and for cross-entropy.
Claim ClaimLogits(const OpUse& op) {
  const int64_t width = op.inputs[0].dims.back();
  if (!IsFloat32AndNotEmpty(op) || width < kLeastSoftmaxWidth) return std::nullopt;
  return cpu::RowsSpec{op.inputs[0].size() / width, width};
}

Claim ClaimSoftmax(const OpUse& op) {
  return AxisOf(op) + 1 == std::ssize(op.inputs[0].dims) ? ClaimLogits(op) : std::nullopt;
}

// A kernel cannot refuse a run, so this adds the check that the op's decomposition makes.
Written WriteCrossEntropy(const OpUse& op, KernelCall call, Views in, StepWriter& out) {
  return WriteRowMajor(op, call, {in[0], CheckedLabels(in[1], in[0].dims[1], out)}, out);
}

void SpellRows(const cpu::RowsSpec& spec, ChipCall& chip) {
  chip.SetRows(spec.rows, spec.width, spec.epsilon);
}

}  // namespace

// x, weight, bias -> y, mean, variance
constexpr KernelDef kLayerNorm = {.name = "layer_norm",
                                  .claim = ClaimLayerNorm,
                                  .write = WriteRows,
                                  .mixed = {MixedIn<cpu::RowsSpec>, {0}, {0}},
                                  .cpu = SCULL_CPU_KERNEL(LayerNorm),
                                  .chip = {SCULL_LAYER_NORM, Typed<SpellRows>}};

// x, weight, mean, variance, dy -> dx, dweight, dbias
constexpr KernelDef kLayerNormGrad = {.name = "layer_norm_grad",
                                      .claim = ClaimLayerNorm,
                                      .write = WriteRows,
                                      .works_in_place = true,
                                      .mixed = {MixedIn<cpu::RowsSpec>, {0, 4}, {0}},
                                      .cpu = SCULL_CPU_KERNEL(LayerNormGrad),
                                      .scratch = Typed<cpu::LayerNormGradScratchBytes>,
                                      .chip = {SCULL_LAYER_NORM_GRAD, Typed<SpellRows>}};

// x -> y
constexpr KernelDef kSoftmax = {.name = "softmax",
                                .claim = ClaimSoftmax,
                                .write = WriteRowMajor,
                                .cpu = SCULL_CPU_KERNEL(Softmax),
                                .chip = {SCULL_SOFTMAX, Typed<SpellRows>}};

// logits, labels -> losses
constexpr KernelDef kCrossEntropy = {.name = "cross_entropy",
                                     .ops = {"softmax_cross_entropy"},
                                     .claim = ClaimLogits,
                                     .write = WriteCrossEntropy,
                                     .cpu = SCULL_CPU_KERNEL(CrossEntropy),
                                     .chip = {SCULL_CROSS_ENTROPY, Typed<SpellRows>}};

// logits, labels, dlosses -> dlogits
constexpr KernelDef kCrossEntropyGrad = {.name = "cross_entropy_grad",
                                         .ops = {"softmax_cross_entropy_grad"},
                                         .claim = ClaimLogits,
                                         .write = WriteRowMajor,
                                         .works_in_place = true,
                                         .cpu = SCULL_CPU_KERNEL(CrossEntropyGrad),
                                         .chip = {SCULL_CROSS_ENTROPY_GRAD, Typed<SpellRows>}};

}  // namespace scull::kernels
