// Defines the fast kernels of batch norm. In training only the moments are written as a kernel.
// The normalisation is written as three maps, which is how it also arrives from a test program or
// an imported model. FuseKernels then decides for all of them whether the maps become kNormalize,
// join a convolution, or stay maps to be fused with the activation that follows.
#include "scull/executor/cpu/kernels/channels/normalization.h"
#include "scull/executor/kernel_defs/layouts.h"

namespace scull::kernels {
namespace {

// The number of values that share a mean. With fewer than two, the op uses its running statistics.
int64_t RowsOf(const OpUse& op) { return op.inputs[0].size() / op.inputs[0].dims[1]; }

Claim ClaimMoments(const OpUse& op) {
  if (!IsFloat32AndNotEmpty(op) || RowsOf(op) < 2) return std::nullopt;
  return cpu::MomentsSpec{RowsOf(op), op.inputs[0].dims[1]};
}

Claim ClaimGradient(const OpUse& op) {
  if (!IsFloat32AndNotEmpty(op) || RowsOf(op) < 2) return std::nullopt;
  return cpu::NormalizeSpec{RowsOf(op), op.inputs[0].dims[1], Activation::kNone, EpsilonOf(op)};
}

// The weight over the deviation.
View ScaleOf(const OpUse& op, const View& weight, const View& variance, StepWriter& out) {
  const View epsilon = out.Constant(Tensor::Scalar(EpsilonOf(op)));
  const View spread = out.ElementWise(Scalar::kAdd, kFloat, weight.dims, {variance, epsilon});
  const View deviation = out.ElementWise(Scalar::kSqrt, kFloat, weight.dims, {spread});
  return out.ElementWise(Scalar::kDiv, kFloat, weight.dims, {weight, deviation});
}

// The op's inputs start with x, weight and bias. Its last output is the unbiased variance.
Written WriteBatchNorm(const OpUse& op, KernelCall call, Views in, StepWriter& out) {
  const Ints &dims = in[0].dims, channels = {dims[1]};
  const View x = out.Dense(in[0], ChannelsLast(dims.size()));
  const View mean = out.Temporary(kFloat, channels, {0});
  const View variance = out.Temporary(kFloat, channels, {0});
  out.Emit(call, {x}, {mean, variance});

  Ints spread(dims.size() - 1, 1);  // Broadcasts a value for each channel against x.
  spread[0] = dims[1];
  const View scale = ScaleOf(op, in[1], variance, out);
  View y = out.ElementWise(Scalar::kSub, kFloat, dims, {x, *mean.Reshaped(spread)});
  y = out.ElementWise(Scalar::kMul, kFloat, dims, {y, *scale.Reshaped(spread)});
  y = out.ElementWise(Scalar::kAdd, kFloat, dims, {y, *in[2].Reshaped(spread)});
  const int64_t rows = RowsOf(op);
  const View correction =
      out.Constant(Tensor::Scalar(static_cast<float>(rows) / static_cast<float>(rows - 1)));
  return Views{y, mean, out.ElementWise(Scalar::kMul, kFloat, channels, {variance, correction})};
}

// The op's inputs are x, weight, mean, variance and dy.
Written WriteBatchNormGradient(const OpUse& op, KernelCall call, Views in, StepWriter& out) {
  const AxisOrder order = ChannelsLast(in[0].dims.size());
  const Views inputs = {out.Dense(in[0], order), out.RowMajorOf(in[2]),
                        out.RowMajorOf(ScaleOf(op, in[1], in[3], out)), out.RowMajorOf(in[3]),
                        out.Dense(in[4], order)};
  return WriteDense(op, call, inputs, out,
                    [&](size_t rank, size_t) { return rank == 1 ? RowMajor(1) : order; });
}

void SpellMoments(const cpu::MomentsSpec& spec, ChipCall& chip) {
  chip.SetRows(spec.rows, spec.width);
}

void SpellNormalize(const cpu::NormalizeSpec& spec, ChipCall& chip) {
  ScullRows& rows = chip.SetRows(spec.rows, spec.width, spec.epsilon);
  rows.activation = chip.Of(spec.activation);
  rows.has_addend = spec.has_addend;
}

}  // namespace

// x -> mean, variance
constexpr KernelDef kMoments = {.name = "moments",
                                .ops = {"batch_norm"},
                                .claim = ClaimMoments,
                                .write = WriteBatchNorm,
                                .mixed = {MixedIn<cpu::MomentsSpec>, {0}},
                                .cpu = SCULL_CPU_KERNEL(Moments),
                                .scratch = Typed<cpu::MomentsScratchBytes>,
                                .chip = {SCULL_MOMENTS, Typed<SpellMoments>}};

// x, mean, scale, shift, optional addend -> y
constexpr KernelDef kNormalize = {.name = "normalize",
                                  .works_in_place = true,
                                  .mixed = {MixedIn<cpu::NormalizeSpec>, {0, 4}, {0}},
                                  .cpu = SCULL_CPU_KERNEL(Normalize),
                                  .chip = {SCULL_NORMALIZE, Typed<SpellNormalize>},
                                  .lowers_to = {&kMap}};

// x, mean, scale, variance, dy, optional shift -> dx, dweight, dbias
constexpr KernelDef kNormalizeGrad = {.name = "normalize_grad",
                                      .ops = {"batch_norm_grad"},
                                      .claim = ClaimGradient,
                                      .write = WriteBatchNormGradient,
                                      .works_in_place = true,
                                      .mixed = {MixedIn<cpu::NormalizeSpec>, {0, 4}, {0}},
                                      .cpu = SCULL_CPU_KERNEL(NormalizeGrad),
                                      .scratch = Typed<cpu::NormalizeGradScratchBytes>,
                                      .chip = {SCULL_NORMALIZE_GRAD, Typed<SpellNormalize>}};

}  // namespace scull::kernels
