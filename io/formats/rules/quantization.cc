// These rules import the ops on integers that stand for real numbers, as (integer - zero point) *
// scale.
#include "scull/io/formats/rules/families.h"
#include "scull/io/formats/rules/operands.h"
#include "scull/operators/tensor/layer_inputs.h"

namespace scull {
namespace {

// A scale or zero point that is one value, or one for each position along `axis` of x, ready to
// broadcast. One that is left out is 0.
Var Along(const Var& given, const Var& x, int64_t axis, DType dtype) {
  if (!given) return x.builder().Scalar(0, dtype);
  if (Product(given.shape()) == 1) return Cast(Reshape(given, {}), dtype);
  const Var list = InShape(given, {x.dim(axis)}, "a scale or zero point");
  return Cast(Reshape(list, OnlyAlong(x, axis, x.dim(axis))), dtype);
}

// As Along, for the axis in the node's attributes. With block_size, there is one value for each
// block of positions.
Var ByAttributes(const NodeUse& use, size_t input, DType dtype) {
  const Var given = use.x(input), x = use.x();
  const int64_t axis = use.Int("axis", 1), block = use.Int("block_size");
  if (block <= 0 || Product(given.shape()) == 1) return Along(given, x, axis, dtype);
  const Shape shape = Resized(x, axis, (x.dim(axis) + block - 1) / block);
  const Var blocks = Cast(InShape(given, shape, "a scale or zero point"), dtype);
  return GatherAlong(blocks, PositionsAlong(x, axis) / block, axis);
}

// Rounds `steps`, adds the zero point and casts, which saturates.
Var Quantized(const Var& steps, const Var& zero, DType dtype) {
  if (IsInteger(dtype)) return Cast(Round(steps) + zero, dtype);
  return steps.builder().Fail(Unsupported("quantising to ", dtype));
}

// Scull's own op, which the executor can run on bytes, if the node is simple enough for that.
Var AsOwnOp(const NodeUse& use, const char* type, DType levels, Attrs attrs) {
  if ((levels != DType::kUInt8 && levels != DType::kInt8) || use.Int("block_size") > 0 ||
      use.x(1).dtype() != DType::kFloat32 || use.x(1).rank() > 1)
    return {};
  const std::optional<Tensor> zeros = use.x(2) ? use.IfConstant(use.x(2)) : Tensor::Scalar(0);
  if (!zeros || zeros->size() == 0 || (use.x(2) && use.x(2).dtype() != levels)) return {};
  if (!AllElements(*zeros, [&](double zero) { return zero == zeros->At(0); })) return {};
  attrs.Set("zero_point", static_cast<int64_t>(zeros->At(0)));
  Var scale = use.x(1);
  if (Product(scale.shape()) == 1) {
    const std::optional<Tensor> number = use.IfConstant(scale);
    scale = number ? use.builder().Scalar(number->At(0)) : Reshape(scale, {});
  } else if (!attrs.values().contains("axis")) {
    return {};
  }
  return use.builder().Op(type, {use.x(), scale}, attrs);
}

RuleResult Quantize(const NodeUse& use) {
  SCULL_ASSIGN_OR_RETURN(const DType dtype, TypeAttribute(use, "output_dtype", DType::kUInt8));
  SCULL_ASSIGN_OR_RETURN(const DType real, TypeAttribute(use, "precision", DType::kFloat32));
  const DType levels = use.x(2) ? use.x(2).dtype() : dtype;
  if (real == DType::kFloat32 && use.x().dtype() == real) {
    if (const Var own = AsOwnOp(use, "quantize", levels, {{"signed", levels == DType::kInt8}}))
      return Vars{own};
  }
  const Var scale = ByAttributes(use, 1, real), zero = ByAttributes(use, 2, real);
  return Vars{Quantized(Cast(use.x(), real) / scale, zero, levels)};
}

RuleResult Dequantize(const NodeUse& use) {
  SCULL_ASSIGN_OR_RETURN(const DType real, TypeAttribute(use, "output_dtype", use.x(1).dtype()));
  if (real == DType::kFloat32) {
    if (const Var own = AsOwnOp(use, "dequantize", use.x().dtype(), {{"axis", use.Int("axis", 1)}}))
      return Vars{own};
  }
  const Var scale = ByAttributes(use, 1, real), zero = ByAttributes(use, 2, real);
  return Vars{(Cast(use.x(), real) - zero) * scale};
}

RuleResult QuantizeByRange(const NodeUse& use) {
  const Var low = Minimum(ReduceMin(use.x()), 0);
  const Var range = Maximum(ReduceMax(use.x()), 0) - low;
  const Var flat = Equal(range, 0);
  const Var scale = Where(flat, 1, range / 255);
  const Var zero = Cast(Round(-low / scale), DType::kUInt8);
  return Vars{Quantized(use.x() / scale, Cast(zero, scale.dtype()), DType::kUInt8), scale, zero};
}

// For a matrix product's operand, whose scale may also come in a shape that already broadcasts.
Var ForMatrix(const Var& given, const Var& x, int64_t axis, DType dtype) {
  return given.rank() > 1 ? Cast(given, dtype) : Along(given, x, axis, dtype);
}

Var IntegerProduct(const Var& a, const Var& a_zero, const Var& b, const Var& b_zero) {
  const auto centred = [](const Var& x, const Var& zero, int64_t axis) {
    const Var wide = Cast(x, DType::kInt32);
    return wide - ForMatrix(zero, x, axis, DType::kInt32);
  };
  const Var left = centred(a, a_zero, -2);
  return Matmul(left, centred(b, b_zero, -1));
}

RuleResult MatMulInteger(const NodeUse& use) {
  return Vars{IntegerProduct(use.x(0), use.x(2), use.x(1), use.x(3))};
}

// The operands of QLinearMatMul and QLinearConv.
enum Input : uint8_t { kA, kAScale, kAZero, kB, kBScale, kBZero, kYScale, kYZero, kBias };

Var Requantized(const NodeUse& use, const Var& sums, const Var& scale) {
  const Var factor = scale / Cast(OnlyElement(use.x(kYScale), "y_scale"), DType::kFloat32);
  const Var zero = Cast(OnlyElement(use.x(kYZero), "y_zero_point"), DType::kFloat32);
  return Quantized(Cast(sums, DType::kFloat32) * factor, zero, use.x(kYZero).dtype());
}

RuleResult QLinearMatMul(const NodeUse& use) {
  const Var sums = IntegerProduct(use.x(kA), use.x(kAZero), use.x(kB), use.x(kBZero));
  const Var by_row = ForMatrix(use.x(kAScale), sums, -2, DType::kFloat32);
  const Var by_column = ForMatrix(use.x(kBScale), sums, -1, DType::kFloat32);
  return Vars{Requantized(use, sums, by_row * by_column)};
}

// Conv by the node's attributes, in float64, which holds the sums exactly.
RuleResult IntegerConv(const NodeUse& use, const Var& x, const Var& x_zero, const Var& filters,
                       const Var& filters_zero, const Var& bias) {
  const auto centred = [](const Var& values, const Var& zero, int64_t axis) {
    const Var wide = Cast(values, DType::kFloat64);
    return wide - Along(zero, values, axis, DType::kFloat64);
  };
  const Vars inputs = {centred(x, x_zero, 1), centred(filters, filters_zero, 0),
                       bias ? Cast(bias, DType::kFloat64) : Var()};
  SCULL_RETURN_IF_ERROR(use.builder().status());
  SCULL_ASSIGN_OR_RETURN(const Vars sums, FindRule("Conv")->build(use.On(inputs)));
  return Vars{Cast(sums[0], DType::kInt32)};
}

RuleResult ConvInteger(const NodeUse& use) {
  return IntegerConv(use, use.x(0), use.x(2), use.x(1), use.x(3), {});
}

RuleResult QLinearConv(const NodeUse& use) {
  SCULL_ASSIGN_OR_RETURN(const Vars sums, IntegerConv(use, use.x(kA), use.x(kAZero), use.x(kB),
                                                      use.x(kBZero), use.x(kBias)));
  const Var by_channel = Along(use.x(kBScale), sums[0], 1, DType::kFloat32);
  return Vars{Requantized(use, sums[0], OnlyElement(use.x(kAScale), "x_scale") * by_channel)};
}

}  // namespace

Rules QuantizationRules() {
  const char* const window = "auto_pad dilations group kernel_shape pads strides";
  return {
      // `saturate` is only for 8-bit floats.
      {"QuantizeLinear", 2, 3, "axis block_size output_dtype precision saturate", Quantize},
      {"DequantizeLinear", 2, 3, "axis block_size output_dtype", Dequantize},
      {"DynamicQuantizeLinear", 1, 1, "", QuantizeByRange},
      {"MatMulInteger", 2, 4, "", MatMulInteger},
      {"QLinearMatMul", 8, 8, "", QLinearMatMul},
      {"ConvInteger", 2, 4, window, ConvInteger},
      {"QLinearConv", 8, 9, window, QLinearConv},
  };
}

}  // namespace scull
