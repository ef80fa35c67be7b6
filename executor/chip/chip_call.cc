#include "scull/executor/chip/chip_call.h"

#include <utility>

namespace scull {
namespace {

static_assert(kMaxRank == SCULL_MAX_RANK && kMaxMapInputs == SCULL_MAX_INPUTS &&
              kMaxMapOutputs == SCULL_MAX_OUTPUTS && kMaxMapInstructions == SCULL_MAX_INSTRUCTIONS);
// The members of ScullCall that follow the union stay where plug-ins expect them.
static_assert(sizeof(ScullCall::as) == sizeof(ScullMap));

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

constexpr std::pair<DType, int32_t> kTypeCodes[] = {
    {DType::kFloat32, SCULL_FLOAT32}, {DType::kFloat64, SCULL_FLOAT64},
    {DType::kBool, SCULL_BOOL},       {DType::kInt8, SCULL_INT8},
    {DType::kUInt8, SCULL_UINT8},     {DType::kInt16, SCULL_INT16},
    {DType::kUInt16, SCULL_UINT16},   {DType::kInt32, SCULL_INT32},
    {DType::kUInt32, SCULL_UINT32},   {DType::kInt64, SCULL_INT64},
    {DType::kUInt64, SCULL_UINT64},   {DType::kBFloat16, SCULL_BFLOAT16},
    {DType::kFloat16, SCULL_FLOAT16}};

constexpr std::pair<Activation, int32_t> kActivationCodes[] = {
    {Activation::kNone, SCULL_NO_ACTIVATION}, {Activation::kRelu, SCULL_RELU},
    {Activation::kRelu6, SCULL_RELU6},        {Activation::kHardSwish, SCULL_HARD_SWISH},
    {Activation::kSwish, SCULL_SWISH},        {Activation::kGelu, SCULL_GELU},
    {Activation::kTanhGelu, SCULL_TANH_GELU}};

int32_t CodeIn(const auto& table, auto value, ChipCall& chip) {
  for (const auto& [own, code] : table) {
    if (own == value) return code;
  }
  chip.fault = "scull_chip.h lacks one of its types or operations";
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

int32_t ChipCall::Of(DType dtype) {
  const bool is_stored = dtype == DType::kBFloat16 && (features & SCULL_STORES_BFLOAT16) != 0;
  if (IsHalf(dtype) && !is_stored) fault = "only the CPU casts and moves these 16-bit floats";
  return CodeIn(kTypeCodes, dtype, *this);
}

int32_t ChipCall::Of(Scalar op) { return CodeIn(kScalarCodes, op, *this); }
int32_t ChipCall::Of(Kind kind) { return CodeIn(kKindCodes, kind, *this); }
int32_t ChipCall::Of(Activation activation) { return CodeIn(kActivationCodes, activation, *this); }

void ChipCall::SetFusion(const Fusion& fusion) {
  call.epilogue = {fusion.bias, fusion.addend, Of(fusion.activation), fusion.pulls_back};
  // Every chip that takes a convolution takes its bias.
  const bool needs_feature = fusion.has_epilogue() || (fusion.bias && call.kernel != SCULL_CONV);
  if (fusion.packed || fusion.normalizes_input || fusion.moments ||
      (needs_feature && (features & SCULL_HAS_EPILOGUES) == 0)) {
    fault = "it is fused with the steps around it";
  }
}

void ChipCall::SetMixed(const Mixed& mixed) {
  call.narrow_inputs = mixed.narrow_inputs;
  call.narrow_outputs = mixed.narrow_outputs;
  call.may_round = mixed.pairs;
  const uint64_t needed =
      (mixed.any() ? SCULL_STORES_BFLOAT16 : 0) | (mixed.pairs ? SCULL_MULTIPLIES_BFLOAT16 : 0);
  if ((features & needed) != needed) fault = "the chip has no bfloat16";
}

ScullRows& ChipCall::SetRows(int64_t rows, int64_t width, float epsilon) {
  return call.as.rows = {Size(rows), Size(width), epsilon};
}

}  // namespace scull
