// Defines the fast kernels for activations and their gradients. Both run the same function.
#include "scull/executor/cpu/kernels/channels/normalization.h"
#include "scull/executor/kernel_defs/layouts.h"
#include "scull/executor/passes/graph/activation_op.h"

namespace scull::kernels {
namespace {

Claim ClaimAs(const OpUse& op, Activation activation) {
  if (!IsFloat32AndNotEmpty(op)) return std::nullopt;
  return cpu::ActivationSpec{
      .count = op.inputs[0].size(), .activation = activation, .is_gradient = op.inputs.size() > 1};
}

Claim ClaimGelu(const OpUse& op) {
  const bool is_tanh_form = op.attrs.String("approximate") == "tanh";
  return ClaimAs(op, is_tanh_form ? Activation::kTanhGelu : Activation::kGelu);
}

Claim ClaimActivation(const OpUse& op) {
  return ClaimAs(op, static_cast<Activation>(op.attrs.Int("activation")));
}

// Any layout will do that all the operands share.
Written WriteActivation(const OpUse& op, KernelCall call, Views in, StepWriter& out) {
  return WriteDense(op, call, in, out, [&](size_t, size_t) { return in[0].NaturalOrder(); });
}

void SpellActivation(const cpu::ActivationSpec& spec, ChipCall& chip) {
  if (spec.is_gradient) chip.call.kernel = SCULL_ACTIVATE_GRAD;
  chip.SetRows(1, spec.count).activation = chip.Of(spec.activation);
}

constexpr MixedOperands kOperands = {MixedIn<cpu::ActivationSpec>, {0, 1}, {0}};

}  // namespace

// x -> y, or x, dy -> dx
constexpr KernelDef kGelu = {.name = "gelu",
                             .ops = {"gelu", "gelu_grad"},
                             .claim = ClaimGelu,
                             .write = WriteActivation,
                             .works_in_place = true,
                             .mixed = kOperands,
                             .cpu = SCULL_CPU_KERNEL(Activate),
                             .chip = {SCULL_ACTIVATE, Typed<SpellActivation>},
                             .lowers_to = {&kMap}};

// x -> y, or x, dy -> dx
constexpr KernelDef kActivation = {.name = "activation",
                                   .ops = {kActivationOp},
                                   .claim = ClaimActivation,
                                   .write = WriteActivation,
                                   .works_in_place = true,
                                   .mixed = kOperands,
                                   .cpu = SCULL_CPU_KERNEL(Activate),
                                   .chip = {SCULL_ACTIVATE, Typed<SpellActivation>},
                                   .lowers_to = {&kMap}};

}  // namespace scull::kernels
