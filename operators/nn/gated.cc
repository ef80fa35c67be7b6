// The op gated takes (gate, x). gated_grad also takes the result's gradient, and gives those of
// both.
#include "scull/operators/nn/gated.h"

#include "scull/framework/primitives.h"
#include "scull/operators/families.h"
#include "scull/operators/nn/activations.h"

namespace scull {
namespace {

absl::StatusOr<Types> InferGated(const Types& in, const Attrs& attrs) {
  const std::string activation = attrs.String("activation");
  if (activation != "swish" && activation != "tanh_gelu")
    return InvalidArgument("the activation is '", activation, "', expected swish or tanh_gelu");
  SCULL_RETURN_IF_ERROR(SameAsFloatInput(in, attrs).status());
  for (const Type& operand : in) SCULL_RETURN_IF_ERROR(ExpectType("an operand", operand, in[0]));
  return Types(in.size() - 1, in[0]);
}

bool IsSwish(const OpContext& op) { return op.attrs().String("activation") == "swish"; }

Var TanhGelu(const Var& x) { return Gelu(x, {.approximate = "tanh"}); }

Vars DecomposeGradient(const OpContext& op) {
  const Var gate = op.x(0), dy = op.x(2), dactivation = dy * op.x(1);
  if (!IsSwish(op)) {
    return {op.builder().Op("gelu_grad", {gate, dactivation}, {{"approximate", "tanh"}}),
            dy * TanhGelu(gate)};
  }
  const Var open = Sigmoid(gate);
  return {dactivation * open * (1 + gate * (1 - open)), dy * gate * open};
}

OpDef GatedFamily(const char* type, int inputs) {
  return OpDef(type)
      .Inputs(inputs)
      .Outputs(inputs - 1)
      .RequiredAttr("activation", AttrKind::kString)
      .Infers(InferGated);
}

}  // namespace

std::vector<OpDef> GatedOps() {
  return {GatedFamily("gated", 2)
              .Decomposes([](const OpContext& op) -> Vars {
                return {(IsSwish(op) ? Swish(op.x(0)) : TanhGelu(op.x(0))) * op.x(1)};
              })
              .Gradient([](const GradContext& g) {
                return g.builder().OpOutputs("gated_grad", {g.x(0), g.x(1), g.dy()}, g.attrs());
              }),
          GatedFamily("gated_grad", 3).Decomposes(DecomposeGradient)};
}

Var Gated(const Arg& gate, const Arg& x, Gate activation) {
  return gate.builder().Op("gated", {gate, x},
                           {{"activation", activation == Gate::kSwish ? "swish" : "tanh_gelu"}});
}

}  // namespace scull
