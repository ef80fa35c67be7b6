#include "scull/operators/nn/activations.h"

#include <cmath>
#include <numbers>

#include "scull/framework/backward.h"
#include "scull/framework/primitives.h"
#include "scull/operators/families.h"
#include "scull/operators/nn/layer_parameters.h"
#include "scull/operators/tensor/concatenation.h"
#include "scull/operators/tensor/element_wise.h"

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

// GELU is x times a gate. The tanh form's gate, (1 + tanh(u)) / 2, is Sigmoid(2 u), where
// 2 u = x * (kGeluLinear + kGeluCubic * x^2).
constexpr double kGeluLinear = 2 * std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
constexpr double kGeluCubic = 0.044715 * kGeluLinear;
constexpr double kNormalDensityAtZero = kGeluLinear / 4;  // 1 / sqrt(2 pi)

bool IsExactGelu(C op) { return op.attrs().String("approximate") == "none"; }

absl::StatusOr<Types> InferGelu(const Types& in, const Attrs& attrs) {
  SCULL_RETURN_IF_ERROR(ExpectType("the gradient", in.back(), in[0]));
  const std::string& form = attrs.String("approximate");
  if (form == "none" || form == "tanh") return SameAsFloatInput(in, attrs);
  return InvalidArgument("approximate is '", form, "', expected none or tanh");
}

Var GeluGate(C op) {
  if (IsExactGelu(op)) return 0.5 + 0.5 * Erf(op.x() * (1 / std::numbers::sqrt2));
  return Sigmoid(op.x() * (kGeluLinear + kGeluCubic * Square(op.x())));
}

Var GeluSlope(C op) {
  const Var gate = GeluGate(op);
  const Var square = Square(op.x());
  if (IsExactGelu(op)) return gate + op.x() * (kNormalDensityAtZero * Exp(-0.5 * square));
  // This is 1 - gate, without the loss of digits where the gate is near 1.
  const Var rest = Sigmoid(-op.x() * (kGeluLinear + kGeluCubic * square));
  return gate + gate * rest * op.x() * (kGeluLinear + 3 * kGeluCubic * square);
}

Vars GeluSecondGradient(G g) {
  // A fresh name keeps the pullback from following x to where it came from.
  const Vars x = {g.builder().Op("identity", {g.x()})};
  const OpDesc op{.attrs = g.attrs()};
  const Var slope = GeluSlope(OpContext(g.builder(), op, x, g.output_types()));
  return {Pullback(g.builder(), {slope}, {g.dy() * g.x(1)}, x)[0], g.dy() * slope};
}

std::vector<OpDef> GateOps() {
  return {
      OpDef("sigmoid")
          .Infers(SameAsFloatInput)
          .Decomposes([](C op) -> Vars { return {1 / (1 + Exp(-op.x()))}; })
          .Gradient([](G g) -> Vars { return {g.dy() * (g.y() * (1 - g.y()))}; }),
      OpDef("gelu")
          .OptionalAttr("approximate", "none")
          .Infers(InferGelu)
          .Decomposes([](C op) -> Vars { return {op.x() * GeluGate(op)}; })
          .Gradient([](G g) -> Vars {
            return {g.builder().Op("gelu_grad", {g.x(), g.dy()}, g.attrs())};
          }),
      OpDef("gelu_grad")  // Takes (x, dy).
          .Inputs(2)
          .OptionalAttr("approximate", "none")
          .Infers(InferGelu)
          .Decomposes([](C op) -> Vars { return {op.x(1) * GeluSlope(op)}; })
          .Gradient(GeluSecondGradient),
  };
}

Var Leaky(const Var& x, const Operand& slope) {
  const Var positive = x > 0;
  return Where(positive, x, x * slope);
}

double Finite(const Var& x, const char* option, double value) {
  CheckOption(x.builder(), std::isfinite(value), option, value, "a finite number");
  return value;
}

}  // namespace

Var Relu(const Arg& x) { return x.builder().Op("relu", {x}); }
Var Sigmoid(const Arg& x) { return x.builder().Op("sigmoid", {x}); }
Var Swish(const Arg& x) { return x * Sigmoid(x); }
Var HardSwish(const Arg& x) { return x * HardSigmoid(x); }

Var Gelu(const Arg& x, const GeluOptions& options) {
  return x.builder().Op("gelu", {x}, {{"approximate", options.approximate}});
}

Var HardSigmoid(const Arg& x, const HardSigmoidOptions& options) {
  const Var scaled = x * Finite(x, "alpha", options.alpha);
  return Clamp(scaled + Finite(x, "beta", options.beta), {0, 1});
}

Var LeakyRelu(const Arg& x, const LeakyReluOptions& options) {
  return Leaky(x, Finite(x, "negative_slope", options.negative_slope));
}

Var PRelu(const std::string& name, const Arg& x, const PReluOptions& options) {
  Builder builder = x.builder();
  const auto in_scope = builder.InScope(name);
  Shape shape(x.rank(), 1);
  if (options.per_channel) {
    if (!HasFixedFeatures(x, 1)) return builder.Fail(builder.status());
    shape[1] = x.dim(1);
  }
  const Var weight =
      builder.Parameter("weight", {Product(shape).value()},
                        options.weight_init ? options.weight_init : ConstantInit(0.25), x.dtype());
  return Leaky(x, Reshape(weight, shape));
}

Var Elu(const Arg& x, const EluOptions& options) {
  const Var positive = x > 0;
  // An overflow in the branch that is not taken would still put NaN in the gradient.
  const Var below = Expm1(Where(positive, 0, x));
  return Where(positive, x, below * Finite(x, "alpha", options.alpha));
}

Var Softplus(const Arg& x, const SoftplusOptions& options) {
  const double beta = options.beta;
  CheckOption(x.builder(), beta > 0 && std::isfinite(beta), "beta", beta, "more than 0");
  const Var bend = Log1p(Exp(Abs(x) * -beta));
  // At 0, Maximum's shared gradient gives the true slope of one half.
  const Var ramp = Maximum(x, 0);
  return ramp + (beta == 1 ? bend : bend / beta);
}

Var Glu(const Arg& x, const GluOptions& options) {
  const Vars halves = Split(x, {.axis = options.axis, .parts = 2});
  return halves[0] * Sigmoid(halves[1]);
}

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
  AddOps(catalogue, GateOps());
  catalogue.AddLayer("relu", "max(x, 0).", Relu);
  catalogue.AddLayer("tanh", "The hyperbolic tangent.", Tanh);
  catalogue.AddLayer("sigmoid", "1 / (1 + exp(-x)).", Sigmoid);
  catalogue.AddLayer("swish", "x times its sigmoid; also known as SiLU.", Swish);
  catalogue.AddLayer("hard_swish", "x times its hard sigmoid.", HardSwish);
  catalogue.AddLayer<GluOptions>("glu", "One half of x, gated by the sigmoid of the other.", Glu);
  catalogue.AddLayer<GeluOptions>("gelu", "x times the normal distribution's share below x.", Gelu);
  catalogue.AddLayer<HardSigmoidOptions>("hard_sigmoid", "A line, kept within [0, 1].",
                                         HardSigmoid);
  catalogue.AddLayer<LeakyReluOptions>("leaky_relu", "ReLU with a slope below 0.", LeakyRelu);
  catalogue.AddLayer<PReluOptions>("prelu", "ReLU with a learned slope below 0.", PRelu);
  catalogue.AddLayer<EluOptions>("elu", "x above 0, and alpha * (exp(x) - 1) below.", Elu);
  catalogue.AddLayer<SoftplusOptions>("softplus", "log(1 + exp(x)), a smooth ReLU.", Softplus);
  catalogue.AddLayer<SoftmaxOptions>("softmax", "Probabilities from logits.", Softmax);
  catalogue.AddLayer<SoftmaxOptions>("log_softmax", "Log probabilities from logits.", LogSoftmax);
}

}  // namespace scull
