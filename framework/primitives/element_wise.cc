// The element-wise primitives, each of which is one scalar instruction, and their gradients.
#include <limits>
#include <numbers>

#include "scull/framework/primitives.h"
#include "scull/framework/primitives/primitive_ops.h"

namespace scull {
namespace {

using G = const GradContext&;

// `operand` as a Var; a number takes its builder from `source`.
Var Resolve(const Operand& operand, const Var& source, DType dtype) {
  if (const auto* real = std::get_if<double>(&operand.number())) {
    return source.builder().Scalar(*real, dtype);
  }
  const auto* integer = std::get_if<int64_t>(&operand.number());
  if (integer == nullptr) return operand;
  if (dtype == DType::kInt64) return source.builder().Constant(Tensor::Scalar(*integer));
  return source.builder().Scalar(static_cast<double>(*integer), dtype);
}

Var Unary(const char* type, const Var& x) { return x.builder().Op(type, {x}); }

Var Binary(const char* type, const Operand& a, const Operand& b) {
  const Var& typed = a ? a : b;
  return typed.builder().Op(type,
                            {Resolve(a, typed, typed.dtype()), Resolve(b, typed, typed.dtype())});
}

// `first_wins` says where the first operand alone is the result.
Vars SplitBetweenExtremes(G g, const Var& first_wins) {
  const Var tied = Equal(g.x(0), g.x(1));
  const Var half = g.dy() * 0.5;
  return {Where(tied, half, Where(first_wins, g.dy(), 0)),
          Where(tied, half, Where(first_wins, 0, g.dy()))};
}

Vars PowGradient(G g) {
  const Var base = g.x(0);
  const Var exponent = g.x(1);
  // The guards give the limits where the formulas would give 0 times infinity.
  const Var flat = Equal(base, 0) & (exponent >= 0);
  const Var by_base = Where(Equal(exponent, 0), 0, exponent * Pow(base, exponent - 1));
  const Var by_exponent = Where(flat, 0, g.y() * Log(base));
  return {g.dy() * by_base, g.dy() * by_exponent};
}

OpDef Def(const char* type, Scalar instruction, OpDef::GradientRule gradient = {}) {
  return OpDef(type).ElementWise(instruction).Gradient(std::move(gradient));
}

}  // namespace

std::vector<OpDef> ElementWisePrimitives() {
  using enum Scalar;
  return {
      Def("cast", kCast, [](G g) -> Vars { return {Cast(g.dy(), g.x().dtype())}; })
          .RequiredAttr("dtype", AttrKind::kString),
      Def("neg", kNeg, [](G g) -> Vars { return {-g.dy()}; }),
      Def("abs", kAbs,
          [](G g) -> Vars {
            const Var negative = Where(g.x() < 0, -g.dy(), 0);
            return {Where(g.x() > 0, g.dy(), negative)};
          }),
      Def("floor", kFloor, [](G g) -> Vars { return {FullLike(g.x(), 0)}; }),
      Def("round", kRound, [](G g) -> Vars { return {FullLike(g.x(), 0)}; }),
      Def("sqrt", kSqrt, [](G g) -> Vars { return {g.dy() / (2 * g.y())}; }),
      Def("exp", kExp, [](G g) -> Vars { return {g.dy() * g.y()}; }),
      Def("expm1", kExpm1, [](G g) -> Vars { return {g.dy() * (g.y() + 1)}; }),
      Def("log", kLog, [](G g) -> Vars { return {g.dy() / g.x()}; }),
      Def("log1p", kLog1p, [](G g) -> Vars { return {g.dy() / (g.x() + 1)}; }),
      Def("tanh", kTanh, [](G g) -> Vars { return {g.dy() * (1 - Square(g.y()))}; }),
      Def("erf", kErf,
          [](G g) -> Vars {
            return {g.dy() * (2 * std::numbers::inv_sqrtpi * Exp(-Square(g.x())))};
          }),
      Def("sin", kSin, [](G g) -> Vars { return {g.dy() * Cos(g.x())}; }),
      Def("cos", kCos, [](G g) -> Vars { return {g.dy() * -Sin(g.x())}; }),
      Def("add", kAdd, [](G g) -> Vars { return {g.dy(), g.dy()}; }),
      Def("sub", kSub, [](G g) -> Vars { return {g.dy(), -g.dy()}; }),
      Def("mul", kMul, [](G g) -> Vars { return {g.dy() * g.x(1), g.dy() * g.x(0)}; }),
      Def("div", kDiv,
          [](G g) -> Vars {
            const Var by_dividend = g.dy() / g.x(1);
            return {by_dividend, -(by_dividend * g.y())};
          }),
      Def("rem", kRem,
          [](G g) -> Vars { return {g.dy(), g.dy() * Round((g.y() - g.x(0)) / g.x(1))}; }),
      Def("pow", kPow, PowGradient),
      Def("maximum", kMax, [](G g) { return SplitBetweenExtremes(g, g.x(0) > g.x(1)); }),
      Def("minimum", kMin, [](G g) { return SplitBetweenExtremes(g, g.x(0) < g.x(1)); }),
      Def("where", kSelect,
          [](G g) -> Vars { return {Var(), Where(g.x(0), g.dy(), 0), Where(g.x(0), 0, g.dy())}; }),
      Def("not", kNot),
      Def("and", kAnd),
      Def("or", kOr),
      Def("xor", kXor),
      Def("equal", kEqual),
      Def("less", kLess),
      Def("less_equal", kLessEqual),
      Def("hash", kHash),
      Def("hash_to_uniform", kUniform),
  };
}

Var operator+(const Operand& a, const Operand& b) { return Binary("add", a, b); }
Var operator-(const Operand& a, const Operand& b) { return Binary("sub", a, b); }
Var operator*(const Operand& a, const Operand& b) { return Binary("mul", a, b); }
Var operator/(const Operand& a, const Operand& b) { return Binary("div", a, b); }
Var operator-(const Arg& x) { return Unary("neg", x); }
Var Remainder(const Operand& a, const Operand& b) { return Binary("rem", a, b); }
Var Pow(const Operand& base, const Operand& exponent) { return Binary("pow", base, exponent); }
Var Maximum(const Operand& a, const Operand& b) { return Binary("maximum", a, b); }
Var Minimum(const Operand& a, const Operand& b) { return Binary("minimum", a, b); }

Var Abs(const Arg& x) { return Unary("abs", x); }
Var Floor(const Arg& x) { return Unary("floor", x); }
Var Round(const Arg& x) { return Unary("round", x); }
Var Square(const Arg& x) { return x * x; }
Var Sqrt(const Arg& x) { return Unary("sqrt", x); }
Var Exp(const Arg& x) { return Unary("exp", x); }
Var Expm1(const Arg& x) { return Unary("expm1", x); }
Var Log(const Arg& x) { return Unary("log", x); }
Var Log1p(const Arg& x) { return Unary("log1p", x); }
Var Tanh(const Arg& x) { return Unary("tanh", x); }
Var Erf(const Arg& x) { return Unary("erf", x); }
Var Sin(const Arg& x) { return Unary("sin", x); }
Var Cos(const Arg& x) { return Unary("cos", x); }

Var Equal(const Operand& a, const Operand& b) { return Binary("equal", a, b); }
Var NotEqual(const Operand& a, const Operand& b) { return ~Equal(a, b); }
Var operator<(const Operand& a, const Operand& b) { return Binary("less", a, b); }
Var operator<=(const Operand& a, const Operand& b) { return Binary("less_equal", a, b); }
Var operator>(const Operand& a, const Operand& b) { return b < a; }
Var operator>=(const Operand& a, const Operand& b) { return b <= a; }
Var IsNan(const Arg& x) { return NotEqual(x, x); }

Var IsFinite(const Arg& x) {
  if (!IsFloat(x.dtype())) return Equal(x, x);
  return Abs(x) < std::numeric_limits<double>::infinity();
}

Var operator&(const Operand& a, const Operand& b) { return Binary("and", a, b); }
Var operator|(const Operand& a, const Operand& b) { return Binary("or", a, b); }
Var operator^(const Operand& a, const Operand& b) { return Binary("xor", a, b); }
Var operator~(const Arg& x) { return Unary("not", x); }

Var Where(const Arg& condition, const Operand& if_true, const Operand& if_false) {
  const DType dtype = (if_true ? if_true : if_false).dtype();
  return condition.builder().Op("where", {condition, Resolve(if_true, condition, dtype),
                                          Resolve(if_false, condition, dtype)});
}

Var Cast(const Arg& x, DType dtype) {
  if (x.dtype() == dtype) return x;
  return x.builder().Op("cast", {x}, {{"dtype", dtype}});
}

Var Hash(const Operand& key, const Operand& counter) { return Binary("hash", key, counter); }
Var HashToUniform(const Operand& key, const Operand& counter) {
  return Binary("hash_to_uniform", key, counter);
}

}  // namespace scull
