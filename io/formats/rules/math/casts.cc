// These rules import Cast and CastLike. Scull holds 16-bit floats as float32, so a cast to one of
// those only rounds.
#include <cmath>
#include <limits>

#include "scull/io/formats/onnx/wire.h"
#include "scull/io/formats/rules/families.h"

namespace scull {
namespace {

struct NarrowFloat {
  int significant_bits;
  // The powers of two of the smallest normal number, and of the first that is too large.
  int lowest_exponent, overflow_exponent;
};

constexpr NarrowFloat kFloat16Format = {11, -14, 16}, kBFloat16Format = {8, -126, 128};

// The nearest number of the format, with ties to even. The gradient passes straight through.
Var RoundedTo(const NarrowFloat& format, const Var& x) {
  const int own_bits = x.dtype() == DType::kFloat64 ? std::numeric_limits<double>::digits
                                                    : std::numeric_limits<float>::digits;
  const Var value = StopGradient(x);
  // Veltkamp's splitting: adding a large multiple of the value rounds its low bits away.
  const Var enlarged = value + value * std::ldexp(1, own_bits - format.significant_bits);
  const Var normal = enlarged - (enlarged - value);
  const double smallest_step = std::ldexp(1, format.lowest_exponent + 1 - format.significant_bits);
  const Var subnormal = Round(value / smallest_step) * smallest_step;
  const Var size = Abs(value);
  const Var rounded = Where(size < std::ldexp(1, format.lowest_exponent), subnormal, normal);

  const double half_step_past_largest =
      std::ldexp(1 - std::ldexp(1, -format.significant_bits - 1), format.overflow_exponent);
  const Var infinite = value * std::numeric_limits<double>::infinity();
  return Where(size >= half_step_past_largest, infinite, x + (rounded - value));
}

// `type` is ONNX's number for the type that `dtype` stands for, or 0 if that is `dtype` itself.
Var Converted(const Var& x, DType dtype, int64_t type) {
  if (!onnx::IsHalf(type) || dtype != DType::kFloat32 || x.dtype() == DType::kBool)
    return Cast(x, dtype);
  // The splitting needs more range than the format has, and bfloat16 has all of float32's.
  const bool is_wide = type == onnx::kBFloat16 || x.dtype() == DType::kFloat64;
  const Var source = Cast(x, is_wide ? DType::kFloat64 : DType::kFloat32);
  return Cast(RoundedTo(type == onnx::kFloat16 ? kFloat16Format : kBFloat16Format, source), dtype);
}

RuleResult CastToType(const NodeUse& use) {
  SCULL_ASSIGN_OR_RETURN(const DType dtype, ImportedType(use.Int("to")));
  return Vars{Converted(use.x(), dtype, use.Int("to"))};
}

// The reader adds the attribute `to` where the second input has 16 bits in the file.
RuleResult CastLike(const NodeUse& use) {
  return Vars{Converted(use.x(0), use.x(1).dtype(), use.Int("to"))};
}

}  // namespace

Rules CastRules() {
  return {
      {"Cast", 1, 1, "to saturate round_mode", CastToType},
      {"CastLike", 2, 2, "to saturate round_mode", CastLike},
  };
}

}  // namespace scull
