#include "scull/operators/activations.h"

#include "scull/framework/primitives.h"
#include "scull/operators/families.h"

namespace scull {
namespace {

using C = const OpContext&;
using G = const GradContext&;

absl::StatusOr<Types> InferAlongAxis(const Types& in, const Attrs& attrs) {
  SCULL_RETURN_IF_ERROR(ResolveAxis(attrs.Int("axis"), in[0].shape.size()).status());
  SCULL_RETURN_IF_ERROR(ExpectType("the gradient", in.back(), in[0]));
  return SameAsFloatInput(in, attrs);
}

OpDef AlongAxis(const char* type) {
  return OpDef(type).OptionalAttr("axis", -1).Infers(InferAlongAxis);
}

Var SumAlongAxis(C op, const Var& x) { return ReduceSum(x, {op.attrs().Int("axis")}, true); }

// The input with its largest value at 0, so that exp cannot overflow.
Var Shifted(C op) { return op.x() - ReduceMax(op.x(), {op.attrs().Int("axis")}, true); }

// The gradient is the op `type`, of the output and the output's gradient.
OpDef::GradientRule FromOutput(const char* type) {
  return [type](G g) -> Vars { return {g.builder().Op(type, {g.y(), g.dy()}, g.attrs())}; };
}

}  // namespace

Var Relu(const Arg& x) { return x.builder().Op("relu", {x}); }

Var Softmax(const Arg& x, const SoftmaxOptions& options) {
  return x.builder().Op("softmax", {x}, {{"axis", options.axis}});
}

Var LogSoftmax(const Arg& x, const SoftmaxOptions& options) {
  return x.builder().Op("log_softmax", {x}, {{"axis", options.axis}});
}

void AddActivations(Catalogue& catalogue) {
  AddOps(catalogue, {
                        OpDef("relu")
                            .Infers(SameAsInput)
                            .Decomposes([](C op) -> Vars { return {Maximum(op.x(), 0)}; })
                            .Gradient([](G g) -> Vars { return {Where(g.y() > 0, g.dy(), 0)}; }),
                        AlongAxis("softmax")
                            .Decomposes([](C op) -> Vars {
                              const Var powers = Exp(Shifted(op));
                              return {powers / SumAlongAxis(op, powers)};
                            })
                            .Gradient(FromOutput("softmax_grad")),
                        AlongAxis("softmax_grad").Inputs(2).Decomposes([](C op) -> Vars {
                          const Var y = op.x(0), dy = op.x(1);
                          return {y * (dy - SumAlongAxis(op, dy * y))};
                        }),
                        AlongAxis("log_softmax")
                            .Decomposes([](C op) -> Vars {
                              const Var shifted = Shifted(op);
                              return {shifted - Log(SumAlongAxis(op, Exp(shifted)))};
                            })
                            .Gradient(FromOutput("log_softmax_grad")),
                        AlongAxis("log_softmax_grad").Inputs(2).Decomposes([](C op) -> Vars {
                          const Var total = SumAlongAxis(op, op.x(1));
                          return {op.x(1) - Exp(op.x(0)) * total};
                        }),
                    });
  catalogue.AddLayer("relu", "max(x, 0).", Relu);
  catalogue.AddLayer("tanh", "The hyperbolic tangent.", Tanh);
  catalogue.AddLayer<SoftmaxOptions>("softmax", "Probabilities from logits.", Softmax);
  catalogue.AddLayer<SoftmaxOptions>("log_softmax", "Log probabilities from logits.", LogSoftmax);
}

}  // namespace scull
