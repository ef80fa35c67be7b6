// These rules import the activation functions, Softmax and its relatives among them.
#include "scull/io/formats/rules/families.h"
#include "scull/io/formats/rules/operands.h"
#include "scull/operators/nn/activations.h"
#include "scull/operators/tensor/reductions.h"

namespace scull {
namespace {

Var AnySoftplus(const Arg& x) { return Softplus(x); }
Var Softsign(const Arg& x) { return x / (1 + Abs(x)); }
Var Mish(const Arg& x) { return x * Tanh(Softplus(x)); }

// The rule of a function that reads the node's attributes.
template <Var (*kFunction)(const NodeUse&)>
RuleResult WithAttributes(const NodeUse& use) {
  return Vars{kFunction(use)};
}

Var LeakyReluOf(const NodeUse& use) { return LeakyRelu(use.x(), {use.Float("alpha", 0.01)}); }
Var EluOf(const NodeUse& use) { return Elu(use.x(), {use.Float("alpha", 1)}); }
Var GeluOf(const NodeUse& use) { return Gelu(use.x(), {use.String("approximate", "none")}); }
Var ThresholdedReluOf(const NodeUse& use) {
  return Where(use.x() > use.Float("alpha", 1), use.x(), 0);
}

Var HardSigmoidOf(const NodeUse& use) {
  return HardSigmoid(use.x(), {use.Float("alpha", 0.2), use.Float("beta", 0.5)});
}

Var SwishOf(const NodeUse& use) {
  const double alpha = use.Float("alpha", 1);
  return alpha == 1 ? Swish(use.x()) : use.x() * Sigmoid(use.x() * alpha);
}

Var SeluOf(const NodeUse& use) {
  const bool rounded = use.opset() < 6;
  const double alpha = use.Float("alpha", rounded ? 1.6732 : 1.6732632423543772);
  return Elu(use.x(), {alpha}) * use.Float("gamma", rounded ? 1.0507 : 1.0507009873554805);
}

Var CeluOf(const NodeUse& use) {
  const double alpha = use.Float("alpha", 1);
  const Var positive = use.x() > 0;
  return Where(positive, use.x(), alpha * Expm1(Where(positive, 0, use.x()) / alpha));
}

Var PReluOf(const NodeUse& use) {
  // Before opset 7 a vector of slopes runs along the channels.
  const bool by_channel = use.opset() < 7 && use.x(1).rank() == 1;
  const Var slope = by_channel ? WithTrailingAxes(use.x(1), use.x().rank() - 1) : use.x(1);
  const Vars pair = use.Matched({use.x(), slope});
  const Var positive = pair[0] > 0;
  return Where(positive, pair[0], pair[0] * pair[1]);
}

Var ShrinkOf(const NodeUse& use) {
  const double bias = use.Float("bias"), limit = use.Float("lambd", 0.5);
  return ThroughFloats(use.x(), [&](const Var& x) {
    const Var above = Where(x > limit, x - bias, 0);
    return Where(x < -limit, x + bias, above);
  });
}

template <Var (*kGate)(const NodeUse&)>
RuleResult Gated(const NodeUse& use) {
  const Var gate = kGate(use);
  return Vars{gate * InShape(use.x(1), use.x().shape(), "the second input")};
}

Var Hardmax(const Arg& x, const SoftmaxOptions& options) {
  const Var winner = ArgMax(x, {.axis = options.axis, .keep_dims = true});
  return Cast(Equal(winner, Iota(x.builder(), x.shape(), options.axis)), x.dtype());
}

// Before opset 13, all the axes from "axis" on count as one.
template <Var (*Along)(const Arg&, const SoftmaxOptions&)>
RuleResult OverClasses(const NodeUse& use) {
  const Var x = use.x();
  const bool flattens = use.opset() < 13;
  SCULL_ASSIGN_OR_RETURN(const int axis, ResolveAxis(use.Int("axis", flattens ? 1 : -1), x.rank()));
  if (!flattens) return Vars{Along(x, {axis})};
  const Shape& shape = x.shape();
  const auto first = shape.begin() + axis;
  const Dim classes = Product({first, shape.end()});
  // If one axis holds all the classes, the others have size 1 and no reshape is needed.
  const auto only = std::find(first, shape.end(), classes);
  if (only != shape.end()) return Vars{Along(x, {only - shape.begin()})};
  return Vars{Reshape(Along(Reshape(x, {Product({shape.begin(), first}), classes}), {1}), shape)};
}

}  // namespace

Rules ActivationRules() {
  return {
      {"Relu", 1, 1, "consumed_inputs", UnaryRule<Relu>},
      {"Sigmoid", 1, 1, "consumed_inputs", UnaryRule<Sigmoid>},
      {"HardSwish", 1, 1, "", UnaryRule<HardSwish>},
      {"Softplus", 1, 1, "", UnaryRule<AnySoftplus>},
      {"Softsign", 1, 1, "", UnaryRule<Softsign>},
      {"Mish", 1, 1, "", UnaryRule<Mish>},
      {"LeakyRelu", 1, 1, "alpha consumed_inputs", WithAttributes<LeakyReluOf>},
      {"PRelu", 2, 2, "consumed_inputs", WithAttributes<PReluOf>},
      {"ThresholdedRelu", 1, 1, "alpha", WithAttributes<ThresholdedReluOf>},
      {"Elu", 1, 1, "alpha consumed_inputs", WithAttributes<EluOf>},
      {"Selu", 1, 1, "alpha gamma consumed_inputs", WithAttributes<SeluOf>},
      {"Celu", 1, 1, "alpha", WithAttributes<CeluOf>},
      {"Gelu", 1, 1, "approximate", WithAttributes<GeluOf>},
      {"HardSigmoid", 1, 1, "alpha beta consumed_inputs", WithAttributes<HardSigmoidOf>},
      {"Swish", 1, 1, "alpha", WithAttributes<SwishOf>},
      {"Shrink", 1, 1, "bias lambd", WithAttributes<ShrinkOf>},
      {"Softmax", 1, 1, "axis", OverClasses<Softmax>},
      {"LogSoftmax", 1, 1, "axis", OverClasses<LogSoftmax>},
      {"Hardmax", 1, 1, "axis", OverClasses<Hardmax>},
      {"GeGLU", 2, 2, "approximate", Gated<GeluOf>},
      {"SwiGLU", 2, 2, "alpha", Gated<SwishOf>},
  };
}

}  // namespace scull
