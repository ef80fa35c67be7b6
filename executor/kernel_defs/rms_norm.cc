// Defines the fast kernels for RMS norm, which programs hold as a layer norm that is not centered.
#include "scull/executor/cpu/kernels/rows/rms_norm.h"

#include "scull/executor/kernel_defs/layouts.h"

namespace scull::kernels {
namespace {

Claim ClaimRmsNorm(const OpUse& op) {
  if (!IsFloat32AndNotEmpty(op) || op.attrs.Flag("centered")) return std::nullopt;
  const int64_t width = op.inputs[1].size();
  return cpu::RmsNormSpec{op.inputs[0].size() / width, width, EpsilonOf(op)};
}

void SpellRmsNorm(const cpu::RmsNormSpec& spec, ChipCall& chip) {
  chip.SetRows(spec.rows, spec.width, spec.epsilon);
}

}  // namespace

// x, weight, bias -> y, mean, variance
constexpr KernelDef kRmsNorm = {.name = "rms_norm",
                                .ops = {"layer_norm"},
                                .claim = ClaimRmsNorm,
                                .write = WriteRows,
                                .works_in_place = true,
                                .is_cheap_to_repeat = true,
                                .mixed = {MixedIn<cpu::RmsNormSpec>, {0}, {0}},
                                .cpu = SCULL_CPU_KERNEL(RmsNorm),
                                .chip = {SCULL_RMS_NORM, Typed<SpellRmsNorm>}};

// x, weight, mean, variance, dy -> dx, dweight, dbias
constexpr KernelDef kRmsNormGrad = {.name = "rms_norm_grad",
                                    .ops = {"layer_norm_grad"},
                                    .claim = ClaimRmsNorm,
                                    .write = WriteRows,
                                    .works_in_place = true,
                                    .mixed = {MixedIn<cpu::RmsNormSpec>, {0, 4}, {0}},
                                    .cpu = SCULL_CPU_KERNEL(RmsNormGrad),
                                    .scratch = Typed<cpu::RmsNormGradScratchBytes>,
                                    .chip = {SCULL_RMS_NORM_GRAD, Typed<SpellRmsNorm>}};

}  // namespace scull::kernels
