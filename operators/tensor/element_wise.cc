#include "scull/operators/tensor/element_wise.h"

#include <algorithm>
#include <cmath>

#include "scull/framework/primitives.h"
#include "scull/operators/families.h"
#include "scull/operators/tensor/layer_inputs.h"

namespace scull {
namespace {

// Whole exponents up to this become repeated multiplication.
constexpr double kLargestProduct = 4;

using Unary = Var (*)(const Arg&);
using Binary = Var (*)(const Operand&, const Operand&);

Var Related(const Var& a, const Operand& b, const std::string& relation) {
  if (relation == "not_equal") return NotEqual(a, b);
  if (relation == "less") return a < b;
  if (relation == "less_equal") return a <= b;
  if (relation == "greater") return a > b;
  if (relation == "greater_equal") return a >= b;
  CheckOption(a.builder(), relation == "equal", "relation", relation,
              "equal, not_equal, less, less_equal, greater or greater_equal");
  return Equal(a, b);
}

Var Folded(const Vars& inputs, Binary combine) {
  Var result = inputs[0];
  for (size_t i = 1; i < inputs.size(); ++i) result = combine(result, inputs[i]);
  return result;
}

// The rest serves the catalogue, whose entries take raw data such as uint8 pixels.

// Integers and bools take the type of the first float among the inputs, if there is one.
Vars Promoted(Vars inputs) {
  const auto first = std::ranges::find_if(inputs, IsFloat, &Var::dtype);
  if (first == inputs.end()) return inputs;
  for (Var& x : inputs) x = IsFloat(x.dtype()) ? x : Cast(x, first->dtype());
  return inputs;
}

auto OnFloats(Unary function) {
  return [function](const Var& x) { return function(AsFloats(x)); };
}

auto OnPair(Binary combine) {
  return [combine](const Var& a, const Var& b) { return Folded(Promoted({a, b}), combine); };
}

auto OnAnyNumber(Binary combine) {
  return [combine](const Vars& inputs) { return Folded(Promoted(inputs), combine); };
}

Var Quotient(const Operand& a, const Operand& b) { return AsFloats(a) / AsFloats(b); }
Var Unchanged(const Arg& x) { return x; }

Var PowLayer(const Vars& inputs, const PowOptions& options) {
  if (inputs.size() == 1) return Pow(AsFloats(inputs[0]), options);
  if (inputs.size() > 2 || options.exponent)
    return inputs[0].builder().Fail("expected two inputs, or one input and the option exponent");
  const Vars pair = Promoted(inputs);
  return Pow(AsFloats(pair[0]), AsFloats(pair[1]));
}

Var CompareLayer(const Vars& inputs, const CompareOptions& options) {
  CheckOption(inputs[0].builder(), inputs.size() <= 2, "the number of inputs", inputs.size(),
              "1 or 2");
  const Vars pair = Promoted(inputs);
  return Compare(pair[0], pair.size() > 1 ? pair[1] : Var(), options);
}

struct CastOptions {
  SCULL_OPTIONS((DType, dtype, DType::kFloat32, "The new element type."));
};

}  // namespace

Var Scale(const Arg& x, const ScaleOptions& options) { return x * options.factor; }
Var FixedBias(const Arg& x, const FixedBiasOptions& options) { return x + options.bias; }

Var Sum(const Vars& terms, Builder::Caller caller) {
  if (terms.empty()) return Var().builder().Fail("there is nothing to sum");
  const Arg blame(terms[0], caller);
  return Folded(terms, operator+);
}

Var Rsqrt(const Arg& x) { return 1 / Sqrt(x); }
Var NonZeroMask(const Arg& x) { return Cast(NotEqual(x, 0), x.dtype()); }

Var Pow(const Arg& x, const PowOptions& options) {
  if (!options.exponent) return x.builder().Fail("exponent is not set, expected a number");
  const double exponent = *options.exponent;
  if (exponent < 1 || exponent > kLargestProduct || exponent != std::floor(exponent))
    return Pow(x, exponent);
  return Folded(Vars(static_cast<size_t>(exponent), x), operator*);
}

Var Clamp(const Arg& x, const ClampOptions& options) {
  const double low = options.min.value_or(-INFINITY), high = options.max.value_or(INFINITY);
  CheckOption(x.builder(), low <= high, "max", high, Text("no less than min, which is ", low));
  const Var raised = options.min ? Where(x <= low, low, x) : Var(x);
  return options.max ? Where(x >= high, high, raised) : raised;
}

Var Compare(const Arg& a, const Var& b, const CompareOptions& options) {
  if (static_cast<bool>(b) == options.value.has_value())
    return a.builder().Fail("expected two inputs, or one input and the option value");
  return options.value ? Related(a, *options.value, options.relation)
                       : Related(a, b, options.relation);
}

void AddElementWiseLayers(Catalogue& catalogue) {
  catalogue.AddLayer("sum", "The sum of any number of inputs.", OnAnyNumber(operator+));
  catalogue.AddLayer("mul", "The product of any number of inputs.", OnAnyNumber(operator*));
  catalogue.AddLayer("max", "The largest of any number of inputs.", OnAnyNumber(Maximum));
  catalogue.AddLayer("min", "The smallest of any number of inputs.", OnAnyNumber(Minimum));
  catalogue.AddLayer("sub", "The first input minus the second.", OnPair(operator-));
  catalogue.AddLayer("div", "The first input over the second, in floats.", OnPair(Quotient));
  catalogue.AddLayer("exp", "e to the power x.", OnFloats(Exp));
  catalogue.AddLayer("log", "The natural logarithm.", OnFloats(Log));
  catalogue.AddLayer("round", "The nearest whole number; halves go to even.", OnFloats(Round));
  catalogue.AddLayer("sqrt", "The square root.", OnFloats(Sqrt));
  catalogue.AddLayer("rsqrt", "1 over the square root.", OnFloats(Rsqrt));
  catalogue.AddLayer("square", "x times x.", OnFloats(Square));
  catalogue.AddLayer("erf", "The error function.", OnFloats(Erf));
  catalogue.AddLayer("sin", "The sine, of radians.", OnFloats(Sin));
  catalogue.AddLayer("cos", "The cosine, of radians.", OnFloats(Cos));
  catalogue.AddLayer("abs", "The absolute value.", Abs);
  catalogue.AddLayer("non_zero_mask", "1 where x is not 0, and 0 elsewhere.", NonZeroMask);
  catalogue.AddLayer("identity", "Its input, unchanged.", Unchanged);
  catalogue.AddLayer("stop_gradient", "Its input, which gets no gradient from it.", StopGradient);
  catalogue.AddLayer<ScaleOptions>(
      "scale", "x times a number; integers become float32.",
      [](const Var& x, const ScaleOptions& options) { return Scale(AsFloats(x), options); });
  catalogue.AddLayer<FixedBiasOptions>("fixed_bias", "x plus a number; integers become float32.",
                                       [](const Var& x, const FixedBiasOptions& options) {
                                         return FixedBias(AsFloats(x), options);
                                       });
  catalogue.AddLayer<PowOptions>("pow", "x to the power of a number or a second input.", PowLayer);
  catalogue.AddLayer<ClampOptions>("clamp", "Keeps x between two bounds.", Clamp);
  catalogue.AddLayer<CompareOptions>("compare", "Compares x with a number or a second input.",
                                     CompareLayer);
  catalogue.AddLayer<CastOptions>(
      "cast", "Changes the element type; floats become integers by truncation.",
      [](const Var& x, const CastOptions& options) { return Cast(x, options.dtype); });
}

}  // namespace scull
