// These rules import the element-wise ops of several operands: arithmetic, comparisons and logic.
#include <cmath>

#include "scull/io/formats/rules/families.h"
#include "scull/io/formats/rules/operands.h"
#include "scull/operators/tensor/concatenation.h"
#include "scull/operators/tensor/element_wise.h"

namespace scull {
namespace {

using Binary = Var (*)(const Operand&, const Operand&);

constexpr char kOldBroadcast[] = "axis broadcast consumed_inputs";

// Before opset 7 the second operand may be lined up with an axis of the first, not with its end.
Vars Pair(const NodeUse& use) {
  const Var a = use.x(0), b = use.x(1);
  if (!use.Flag("broadcast") || !use.has("axis") || Product(b.shape()) == 1)
    return use.Matched({a, b});
  const absl::StatusOr<int> axis = ResolveAxis(use.Int("axis"), a.rank());
  if (axis.ok() && *axis + b.rank() <= a.rank())
    return use.Matched({a, WithTrailingAxes(b, a.rank() - *axis)});
  return {a, use.builder().Fail(
                 Text(b.shape(), " does not fit ", a.shape(), " from axis ", use.Int("axis")))};
}

template <Binary kCombine>
RuleResult OfPair(const NodeUse& use) {
  const Vars pair = Pair(use);
  return Vars{kCombine(pair[0], pair[1])};
}

template <Binary kCombine>
RuleResult OfAll(const NodeUse& use) {
  Var result = use.x();
  for (size_t i = 1; i < use.inputs().size() && result.ok(); ++i) {
    if (!use.x(i)) return InvalidArgument("input ", i, " is left out");
    const Vars pair = use.Matched({result, use.x(i)});
    result = kCombine(pair[0], pair[1]);
  }
  return Vars{result};
}

RuleResult Mean(const NodeUse& use) {
  SCULL_ASSIGN_OR_RETURN(const Vars sum, OfAll<(operator+)>(use));
  return Vars{sum[0] / use.inputs().size()};
}

// The value of an input with one element, if it never changes.
std::optional<double> FixedNumber(const NodeUse& use, const Var& value) {
  if (Product(value.shape()) != 1) return {};
  const std::optional<Tensor> constant = use.IfConstant(value);
  return constant ? std::optional(constant->At(0)) : std::nullopt;
}

RuleResult Power(const NodeUse& use) {
  const Vars pair = Pair(use);
  const Var &base = pair[0], &exponent = pair[1];
  SCULL_RETURN_IF_ERROR(use.builder().status());
  const auto fixed = exponent.rank() <= base.rank() ? FixedNumber(use, exponent) : std::nullopt;
  if (fixed && IsFloat(base.dtype()))
    return Vars{*fixed == 0.5 ? Sqrt(base) : Pow(base, PowOptions{fixed})};
  if (fixed == 2) return Vars{Square(base)};
  return Vars{ThroughFloats(base, [&](const Var& x) { return Pow(x, Cast(exponent, x.dtype())); })};
}

// The remainder with the divisor's sign, written as sizes, so that it can be part of a shape.
// Absent unless both operands are sizes and some hold symbols.
Var ModOfSizes(const NodeUse& use, const Vars& pair) {
  const absl::StatusOr<Shape> shape = BroadcastShapes(pair[0].shape(), pair[1].shape());
  if (!shape.ok() || !use.IfSizes(pair[0]) || !use.IfSizes(pair[1])) return {};
  const std::optional<Shape> dividends = use.IfSizes(BroadcastTo(pair[0], *shape));
  const std::optional<Shape> divisors = use.IfSizes(BroadcastTo(pair[1], *shape));
  if (!dividends || !divisors || (IsConstant(*dividends) && IsConstant(*divisors))) return {};
  Vars remainders;
  for (size_t i = 0; i < dividends->size(); ++i) {
    const Dim &dividend = (*dividends)[i], &divisor = (*divisors)[i];
    const Dim remainder = dividend - dividend / divisor * divisor;
    if (!remainder.is_valid()) return {};
    remainders.push_back(Reshape(DimValue(use.builder(), remainder, pair[0].dtype()), {1}));
  }
  return Reshape(Concat(remainders, {0}), *shape);
}

RuleResult Mod(const NodeUse& use) {
  const Vars pair = Pair(use);
  if (const Var sizes = use.Flag("fmod") ? Var() : ModOfSizes(use, pair)) return Vars{sizes};
  const Var rest = Remainder(pair[0], pair[1]);
  if (use.Flag("fmod")) return Vars{rest};
  const Var signs_differ = (rest < 0) ^ (pair[1] < 0);
  return Vars{Where(NotEqual(rest, 0) & signs_differ, rest + pair[1], rest)};
}

RuleResult Clip(const NodeUse& use) {
  ClampOptions fixed;
  Vars bounds(2);
  bool all_fixed = IsFloat(use.x().dtype());
  for (const int i : {0, 1}) {
    const char* name = i == 0 ? "min" : "max";
    std::optional<double>& number = i == 0 ? fixed.min : fixed.max;
    if (use.x(i + 1)) {
      number = FixedNumber(use, use.x(i + 1));
      all_fixed = all_fixed && number && !std::isnan(*number);
      bounds[i] = OnlyElement(use.x(i + 1), name);
    } else if (use.has(name)) {
      number = use.Float(name);
      bounds[i] = use.builder().Scalar(*number, use.x().dtype());
    }
  }
  if (all_fixed && fixed.min.value_or(-INFINITY) <= fixed.max.value_or(INFINITY))
    return Vars{Clamp(use.x(), fixed)};
  const Var raised = bounds[0] ? Maximum(use.x(), bounds[0]) : use.x();
  return Vars{bounds[1] ? Minimum(raised, bounds[1]) : raised};
}

// Scull has no shift instruction, so each bit of the distance multiplies or divides by a power of
// 2.
RuleResult BitShift(const NodeUse& use) {
  const std::string direction = use.String("direction");
  if (direction != "LEFT" && direction != "RIGHT")
    return InvalidArgument("direction is '", direction, "', expected LEFT or RIGHT");
  const bool left = direction == "LEFT";
  const Vars pair = Pair(use);
  const Var& distance = pair[1];
  const auto bits = static_cast<int>(8 * SizeOf(use.x().dtype()));
  Var y = pair[0];
  for (int bit = 1; bit < bits; bit *= 2) {
    const int64_t factor = int64_t{1} << bit;
    const Var shifted = left ? y * factor : (y - (y & (factor - 1))) / factor;
    y = Where(Equal(distance & bit, 0), y, shifted);
  }
  const Var sign_fill = left ? FullLike(pair[0], 0) : -Cast(pair[0] < 0, y.dtype());
  const Var too_far = distance >= bits;
  return Vars{Where(too_far | (distance < 0), sign_fill, y)};
}

RuleResult Choose(const NodeUse& use) {
  const Vars operands = use.Matched(use.inputs());
  return Vars{Where(operands[0], operands[1], operands[2])};
}

}  // namespace

Rules ArithmeticRules() {
  return {
      {"Add", 2, 2, kOldBroadcast, OfPair<(operator+)>},
      {"Sub", 2, 2, kOldBroadcast, OfPair<(operator-)>},
      {"Mul", 2, 2, kOldBroadcast, OfPair<(operator*)>},
      {"Div", 2, 2, kOldBroadcast, OfPair<(operator/)>},
      {"Pow", 2, 2, "axis broadcast", Power},
      {"Mod", 2, 2, "fmod", Mod},
      {"Sum", 1, kAnyInputs, "consumed_inputs", OfAll<(operator+)>},
      {"Mean", 1, kAnyInputs, "consumed_inputs", Mean},
      {"Max", 1, kAnyInputs, "consumed_inputs", OfAll<Maximum>},
      {"Min", 1, kAnyInputs, "consumed_inputs", OfAll<Minimum>},
      {"Clip", 1, 3, "min max consumed_inputs", Clip},
      {"Equal", 2, 2, "axis broadcast", OfPair<Equal>},
      {"Less", 2, 2, "axis broadcast", OfPair<(operator<)>},
      {"Greater", 2, 2, "axis broadcast", OfPair<(operator>)>},
      {"LessOrEqual", 2, 2, "", OfPair<(operator<=)>},
      {"GreaterOrEqual", 2, 2, "", OfPair<(operator>=)>},
      {"And", 2, 2, "axis broadcast", OfPair<(operator&)>},
      {"Or", 2, 2, "axis broadcast", OfPair<(operator|)>},
      {"Xor", 2, 2, "axis broadcast", OfPair<(operator^)>},
      {"Not", 1, 1, "", UnaryRule<(operator~)>},
      {"BitwiseAnd", 2, 2, "", OfPair<(operator&)>},
      {"BitwiseOr", 2, 2, "", OfPair<(operator|)>},
      {"BitwiseXor", 2, 2, "", OfPair<(operator^)>},
      {"BitwiseNot", 1, 1, "", UnaryRule<(operator~)>},
      {"BitShift", 2, 2, "direction", BitShift},
      {"Where", 3, 3, "", Choose},
  };
}

}  // namespace scull
