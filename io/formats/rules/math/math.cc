// These rules import the mathematical functions of one operand. Those for which Scull has no
// instruction are formulas over the others.
#include <cmath>
#include <numbers>

#include "scull/framework/ir/derivatives.h"
#include "scull/io/formats/rules/families.h"
#include "scull/io/formats/rules/operands.h"
#include "scull/operators/tensor/element_wise.h"

namespace scull {
namespace {

Var Reciprocal(const Arg& x) { return 1 / x; }
Var Ceil(const Arg& x) { return -Floor(-x); }
Var AnyErf(const Arg& x) {
  return ThroughFloats(x, [](const Var& real) { return Erf(real); });
}

Var Sign(const Arg& x) {
  const Var positive = Cast(x > 0, x.dtype());
  const Var sign = positive - Cast(x < 0, x.dtype());
  return IsFloat(x.dtype()) ? Where(IsNan(x), x, sign) : sign;
}

RuleResult IsInf(const NodeUse& use) {
  Var found = BroadcastTo(use.builder().Scalar(0, DType::kBool), use.x().shape());
  if (use.Flag("detect_positive", true)) found = found | Equal(use.x(), INFINITY);
  if (use.Flag("detect_negative", true)) found = found | Equal(use.x(), -INFINITY);
  return Vars{found};
}

// The angle of the point (run, rise), where run is not negative. The first guess is within 0.08.
// Adding the tangent of the error cubes the error, and the last such step has the exact gradient.
Var Angle(const Var& rise, const Var& run) {
  Var angle = std::numbers::pi / 2 * (rise / (Abs(rise) + run));
  for (int step = rise.dtype() == DType::kFloat64 ? 3 : 2; step > 0; --step) {
    const Var guess = StopGradient(angle);
    const Var sine = Sin(guess), cosine = Cos(guess);
    const Var across = rise * cosine - run * sine;
    const Var tangent = across / (run * cosine + rise * sine);
    angle = guess + tangent;
    if (step > 1) continue;
    // The arc tangent's series gives the exact derivatives up to the tenth.
    angle = DifferentiatedAs(angle, [&] {
      const Var square = Square(tangent);
      return guess +
             tangent * (1 - square * (1.0 / 3 - square * (0.2 - square * (1.0 / 7 - square / 9))));
    });
  }
  return angle;
}

Var Tan(const Arg& x) { return Sin(x) / Cos(x); }
Var Asin(const Arg& x) { return Angle(x, Sqrt((1 - x) * (1 + x))); }
Var Acos(const Arg& x) { return 2 * Angle(Sqrt(1 - x), Sqrt(1 + x)); }
Var Atan(const Arg& x) { return Angle(Clamp(x, {-1e18, 1e18}), x.builder().Scalar(1, x.dtype())); }

Var Sinh(const Arg& x) { return 0.5 * (Expm1(x) - Expm1(-x)); }
Var Cosh(const Arg& x) { return 0.5 * (Exp(x) + Exp(-x)); }
Var Acosh(const Arg& x) { return Log1p((x - 1) + Sqrt(x - 1) * Sqrt(x + 1)); }
Var Atanh(const Arg& x) { return 0.5 * (Log1p(x) - Log1p(-x)); }

Var Asinh(const Arg& x) {
  const Var negative = x < 0;
  const Var size = Where(negative, -x, x);  // Unlike Abs, this has a slope at 0.
  // Beyond the limit the square might overflow, and the function grows as the logarithm.
  constexpr double kLimit = 1e9;
  const Var near = Clamp(size, {.max = kLimit});
  const Var square = Square(near);
  const Var up_to_limit = Log1p(near + square / (1 + Sqrt(1 + square)));
  const Var y = up_to_limit + Log(Clamp(size, {.min = kLimit}) / kLimit);
  return Where(negative, -y, y);
}

}  // namespace

Rules MathRules() {
  return {
      {"Neg", 1, 1, "consumed_inputs", UnaryRule<(operator-)>},
      {"Abs", 1, 1, "consumed_inputs", UnaryRule<Abs>},
      {"Sign", 1, 1, "", UnaryRule<Sign>},
      {"Floor", 1, 1, "consumed_inputs", UnaryRule<Floor>},
      {"Ceil", 1, 1, "consumed_inputs", UnaryRule<Ceil>},
      {"Round", 1, 1, "", UnaryRule<Round>},
      {"Reciprocal", 1, 1, "consumed_inputs", UnaryRule<Reciprocal>},
      {"Sqrt", 1, 1, "consumed_inputs", UnaryRule<Sqrt>},
      {"Exp", 1, 1, "consumed_inputs", UnaryRule<Exp>},
      {"Expm1", 1, 1, "", UnaryRule<Expm1>},
      {"Log", 1, 1, "consumed_inputs", UnaryRule<Log>},
      {"Log1p", 1, 1, "", UnaryRule<Log1p>},
      {"Erf", 1, 1, "", UnaryRule<AnyErf>},
      {"Sin", 1, 1, "", UnaryRule<Sin>},
      {"Cos", 1, 1, "", UnaryRule<Cos>},
      {"Tan", 1, 1, "", UnaryRule<Tan>},
      {"Asin", 1, 1, "", UnaryRule<Asin>},
      {"Acos", 1, 1, "", UnaryRule<Acos>},
      {"Atan", 1, 1, "", UnaryRule<Atan>},
      {"Sinh", 1, 1, "", UnaryRule<Sinh>},
      {"Cosh", 1, 1, "", UnaryRule<Cosh>},
      {"Tanh", 1, 1, "consumed_inputs", UnaryRule<Tanh>},
      {"Asinh", 1, 1, "", UnaryRule<Asinh>},
      {"Acosh", 1, 1, "", UnaryRule<Acosh>},
      {"Atanh", 1, 1, "", UnaryRule<Atanh>},
      {"IsNaN", 1, 1, "", UnaryRule<IsNan>},
      {"IsInf", 1, 1, "detect_negative detect_positive", IsInf},
  };
}

}  // namespace scull
