#include "scull/executor/chip/chip_call.h"

#include <utility>

namespace scull {
namespace {

static_assert(kMaxRank == SCULL_MAX_RANK && kMaxMapInputs == SCULL_MAX_INPUTS &&
              kMaxMapOutputs == SCULL_MAX_OUTPUTS && kMaxMapInstructions == SCULL_MAX_INSTRUCTIONS);

using enum Scalar;
constexpr std::pair<Scalar, int32_t> kScalarCodes[] = {{kCast, SCULL_CAST},
                                                       {kNeg, SCULL_NEG},
                                                       {kAbs, SCULL_ABS},
                                                       {kNot, SCULL_NOT},
                                                       {kFloor, SCULL_FLOOR},
                                                       {kRound, SCULL_ROUND},
                                                       {kSqrt, SCULL_SQRT},
                                                       {kExp, SCULL_EXP},
                                                       {kExpm1, SCULL_EXPM1},
                                                       {kLog, SCULL_LOG},
                                                       {kLog1p, SCULL_LOG1P},
                                                       {kTanh, SCULL_TANH},
                                                       {kErf, SCULL_ERF},
                                                       {kSin, SCULL_SIN},
                                                       {kCos, SCULL_COS},
                                                       {kAdd, SCULL_ADD},
                                                       {kSub, SCULL_SUB},
                                                       {kMul, SCULL_MUL},
                                                       {kDiv, SCULL_DIV},
                                                       {kRem, SCULL_REM},
                                                       {kPow, SCULL_POW},
                                                       {kMax, SCULL_MAX},
                                                       {kMin, SCULL_MIN},
                                                       {kAnd, SCULL_AND},
                                                       {kOr, SCULL_OR},
                                                       {kXor, SCULL_XOR},
                                                       {kEqual, SCULL_EQUAL},
                                                       {kLess, SCULL_LESS},
                                                       {kLessEqual, SCULL_LESS_EQUAL},
                                                       {kHash, SCULL_HASH},
                                                       {kUniform, SCULL_UNIFORM},
                                                       {kSelect, SCULL_SELECT}};

using Kind = MapInstruction::Kind;
constexpr std::pair<Kind, int32_t> kKindCodes[] = {{Kind::kLoad, SCULL_LOAD},
                                                   {Kind::kIndex, SCULL_INDEX},
                                                   {Kind::kConstant, SCULL_CONSTANT},
                                                   {Kind::kCompute, SCULL_COMPUTE}};

int32_t CodeIn(const auto& table, auto value, ChipCall& chip) {
  for (const auto& [own, code] : table) {
    if (own == value) return code;
  }
  chip.fault = "scull_chip.h lacks one of its operations";
  return 0;
}

}  // namespace

int64_t ChipCall::Size(int64_t size) {
  if (size == 0) fault = "an operand is empty";
  return size;
}

ScullExtent ChipCall::Of(const Extent& extent) {
  ScullExtent own{extent.rank};
  for (int i = 0; i < extent.rank; ++i) own.dims[i] = Size(extent.dims[i]);
  return own;
}

ScullWindow ChipCall::Of(const WindowAxis& axis) {
  return {Size(axis.input), Size(axis.output), axis.kernel,   axis.stride,
          axis.dilation,    axis.pad_before,   axis.pad_after};
}

// The C header must give each element type the number that DType does.
#define SCULL_CHECK_NUMBER(enumerator, c_name, ...) \
  static_assert(SCULL_##c_name == static_cast<int>(DType::enumerator));
SCULL_ELEMENT_TYPES(SCULL_CHECK_NUMBER)

int32_t ChipCall::Of(DType dtype) {
  // A plug-in has no way to say that it knows these, and one from before them might not decline.
  if (IsHalf(dtype)) fault = "only the CPU casts and moves 16-bit floats";
  return static_cast<int32_t>(dtype);
}

int32_t ChipCall::Of(Scalar op) { return CodeIn(kScalarCodes, op, *this); }
int32_t ChipCall::Of(Kind kind) { return CodeIn(kKindCodes, kind, *this); }

void ChipCall::RefuseFusion(const Fusion& fusion) {
  if (fusion.packed || fusion.normalizes_input || fusion.bias || fusion.has_epilogue())
    fault = "it is fused with the steps around it";
}

}  // namespace scull
