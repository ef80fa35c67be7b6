#include "scull/executor/passes/graph/activation_op.h"

#include <numbers>

#include "scull/framework/backward.h"
#include "scull/framework/primitives.h"
#include "scull/operators/nn/activations.h"
#include "scull/operators/tensor/element_wise.h"

namespace scull {
namespace {

// GELU's tanh form, step by step as GPT-2 and the models after it write it.
Var TanhGelu(const Var& x) {
  const Var half = x * 0.5;
  const Var cubic = x + Pow(x, PowOptions{3}) * 0.044715;
  return half * (Tanh(cubic * (std::numbers::sqrt2 * std::numbers::inv_sqrtpi)) + 1);
}

Var Spell(Activation activation, const Var& x) {
  if (activation == Activation::kRelu6) return Clamp(x, {0, 6});
  if (activation == Activation::kHardSwish) return HardSwish(x);
  return activation == Activation::kSwish ? Swish(x) : TanhGelu(x);
}

}  // namespace

Var SpellActivation(Activation activation, const Var& x, const Var& dy) {
  if (!dy) return Spell(activation, x);
  // A fresh name keeps the pullback from following x to where it came from.
  const Var input = x.builder().Op("identity", {x});
  return Pullback(x.builder(), {Spell(activation, input)}, {dy}, {input})[0];
}

OpDef ActivationOp() {
  return OpDef(kActivationOp)
      .Inputs(1, 2)
      .RequiredAttr("activation", AttrKind::kInt)
      .Infers(SameAsFloatInput)
      .Decomposes([](const OpContext& op) -> Vars {
        const auto activation = static_cast<Activation>(op.attrs().Int("activation"));
        return {SpellActivation(activation, op.x(), op.x(1))};
      });
}

}  // namespace scull
