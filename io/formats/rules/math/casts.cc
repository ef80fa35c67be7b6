// These rules import Cast and CastLike. An imported model holds 16-bit floats as float32, so a cast
// to one of those goes there and back.

#include "scull/io/formats/onnx/wire.h"
#include "scull/io/formats/rules/families.h"

namespace scull {
namespace {

// The nearest number of the type `narrow`, in the type of `x`. The gradient passes straight
// through: that of a cast would be rounded too, and in float16 the small ones would vanish.
Var RoundedTo(DType narrow, const Var& x) {
  const Var value = StopGradient(x);
  const Var rounded = Cast(Cast(value, narrow), x.dtype());
  return Where(IsFinite(rounded), x + (rounded - value), rounded);
}

// `type` is ONNX's number for the type that `dtype` stands for, or 0 if that is `dtype` itself.
Var Converted(const Var& x, DType dtype, int64_t type) {
  if (!onnx::IsHalf(type) || dtype != DType::kFloat32) return Cast(x, dtype);
  const DType narrow = type == onnx::kFloat16 ? DType::kFloat16 : DType::kBFloat16;
  return Cast(IsFloat(x.dtype()) ? RoundedTo(narrow, x) : Cast(x, narrow), dtype);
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
