// Defines the primitives that copy sliding windows out and sum them back, and the fast kernels for
// pooling.
#include <algorithm>

#include "scull/executor/cpu/kernels/windows/pool.h"
#include "scull/executor/cpu/kernels/windows/unfold.h"
#include "scull/executor/kernel_defs/layouts.h"

namespace scull::kernels {
namespace {

// The image is unfold's input, and fold's output.
Written WriteUnfold(const OpUse& op, KernelCall call, Views in, StepWriter& out) {
  const auto& [dtype, image] = op.type == "unfold" ? op.inputs[0] : op.outputs[0];
  const std::vector<WindowDim> window =
      *ResolveWindow(ToShape(image), op.attrs.IntList("kernel"), op.attrs);
  cpu::UnfoldSpec spec{dtype, static_cast<int32_t>(window.size()), image[0] * image[1]};
  std::ranges::transform(window, spec.axes, ToWindowAxis);
  SCULL_ASSIGN_OR_RETURN(const Tensor fill, Tensor::Scalar(op.attrs.Float("fill")).Cast(dtype));
  std::memcpy(&spec.fill_bits, fill.bytes(), fill.byte_size());
  call.spec = spec;
  return WriteRowMajor(op, call, in, out);
}

void SpellUnfold(const cpu::UnfoldSpec& spec, ChipCall& chip) {
  static_assert(cpu::kMaxWindowRank == SCULL_MAX_WINDOW_RANK);
  ScullUnfold& unfold = chip.call.as.unfold;
  unfold = {chip.Of(spec.dtype), spec.rank, chip.Size(spec.planes), {}, spec.fill_bits};
  for (int i = 0; i < spec.rank; ++i) unfold.axes[i] = chip.Of(spec.axes[i]);
}

// The windows of a padded 3x3 convolution.
KernelSpec SampleUnfold() {
  constexpr WindowAxis kAxis{kSampleSize, kSampleSize, 3, 1, 1, 1, 1};
  return cpu::UnfoldSpec{kFloat, 2, kSampleSize, {kAxis, kAxis}};
}

// The image is the input of a pooling op, and the output of its gradient.
Claim ClaimPool(const OpUse& op) {
  const auto& [dtype, image] = op.type.ends_with("_grad") ? op.outputs[0] : op.inputs[0];
  // Max pooling numbers its taps in int64 if a byte is too small for them.
  const bool has_many_taps =
      op.inputs.back().dtype == DType::kInt64 || op.outputs.back().dtype == DType::kInt64;
  if (dtype != kFloat || image.size() > kMostImageRank || has_many_taps) return std::nullopt;
  const auto [height, width] = PlaneWindow(image, op.attrs.IntList("kernel"), op.attrs);
  return cpu::PoolSpec{image[0], image[1], height, width, op.attrs.Flag("count_padding")};
}

void SpellPool(const cpu::PoolSpec& spec, ChipCall& chip) {
  chip.call.as.pool = {chip.Size(spec.batch), chip.Size(spec.channels), chip.Of(spec.height),
                       chip.Of(spec.width), spec.count_padding};
}

}  // namespace

// x -> windows
constexpr KernelDef kUnfold = {.name = "unfold",
                               .write = WriteUnfold,
                               .cpu = SCULL_CPU_KERNEL(Unfold),
                               .chip = {SCULL_UNFOLD, Typed<SpellUnfold>},
                               .sample = SampleUnfold};

// windows -> x
constexpr KernelDef kFold = {.name = "fold",
                             .write = WriteUnfold,
                             .cpu = SCULL_CPU_KERNEL(Fold),
                             .chip = {SCULL_FOLD, Typed<SpellUnfold>},
                             .sample = SampleUnfold};

// x -> y, optional taps
constexpr KernelDef kMaxPool = {.name = "max_pool",
                                .claim = ClaimPool,
                                .write = WriteChannelsLast,
                                .last_output_is_optional = true,
                                .mixed = {MixedIn<cpu::PoolSpec>, {0}, {0}},
                                .cpu = SCULL_CPU_KERNEL(MaxPool),
                                .chip = {SCULL_MAX_POOL, Typed<SpellPool>},
                                .lowers_to = {&kUnfold, &kMap, &kReduce}};

// dy, taps -> dx
constexpr KernelDef kMaxPoolGrad = {.name = "max_pool_grad",
                                    .claim = ClaimPool,
                                    .write = WriteChannelsLast,
                                    .mixed = {MixedIn<cpu::PoolSpec>, {0}, {0}},
                                    .cpu = SCULL_CPU_KERNEL(MaxPoolGrad),
                                    .chip = {SCULL_MAX_POOL_GRAD, Typed<SpellPool>},
                                    .lowers_to = {&kFold, &kMap}};

// x -> y
constexpr KernelDef kAvgPool = {.name = "avg_pool",
                                .claim = ClaimPool,
                                .write = WriteChannelsLast,
                                .cpu = SCULL_CPU_KERNEL(AvgPool),
                                .chip = {SCULL_AVG_POOL, Typed<SpellPool>},
                                .lowers_to = {&kUnfold, &kMap, &kReduce}};

// dy -> dx
constexpr KernelDef kAvgPoolGrad = {.name = "avg_pool_grad",
                                    .claim = ClaimPool,
                                    .write = WriteChannelsLast,
                                    .cpu = SCULL_CPU_KERNEL(AvgPoolGrad),
                                    .chip = {SCULL_AVG_POOL_GRAD, Typed<SpellPool>},
                                    .lowers_to = {&kFold, &kMap}};

}  // namespace scull::kernels
