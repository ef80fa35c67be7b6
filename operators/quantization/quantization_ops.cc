// The ops that round floats to levels, and that read levels back.
#include "scull/framework/primitives.h"
#include "scull/operators/families.h"
#include "scull/operators/quantization/weight_blocks.h"
#include "scull/operators/tensor/element_wise.h"
#include "scull/operators/tensor/layer_inputs.h"

namespace scull {
namespace {

using C = const OpContext&;
using G = const GradContext&;

absl::Status CheckZeroPoint(const Attrs& attrs, DType dtype) {
  if (dtype != DType::kUInt8 && dtype != DType::kInt8)
    return InvalidArgument("levels are uint8 or int8, not ", dtype);
  const int64_t zero = attrs.Int("zero_point"), lowest = dtype == DType::kInt8 ? -128 : 0;
  if (zero >= lowest && zero <= lowest + 255) return {};
  return InvalidArgument("zero_point is ", zero, ", which ", dtype, " cannot hold");
}

DType LevelsType(const Attrs& attrs) { return attrs.Flag("signed") ? DType::kInt8 : DType::kUInt8; }

absl::StatusOr<Types> InferQuantize(const Types& in, const Attrs& attrs) {
  SCULL_RETURN_IF_ERROR(SameAsFloatInput(in, attrs).status());
  SCULL_RETURN_IF_ERROR(ExpectType("the scale", in[1], {in[0].dtype, {}}));
  SCULL_RETURN_IF_ERROR(CheckZeroPoint(attrs, LevelsType(attrs)));
  return Types{{LevelsType(attrs), in[0].shape}};
}

absl::StatusOr<Types> InferDequantize(const Types& in, const Attrs& attrs) {
  SCULL_RETURN_IF_ERROR(SameAsFloatInput({in[1]}, attrs).status());
  SCULL_RETURN_IF_ERROR(CheckZeroPoint(attrs, in[0].dtype));
  if (!in[1].shape.empty()) {
    SCULL_ASSIGN_OR_RETURN(const int axis, ResolveAxis(attrs.Int("axis"), in[0].shape.size()));
    SCULL_RETURN_IF_ERROR(ExpectType("the scale", in[1], {in[1].dtype, {in[0].shape[axis]}}));
  }
  return Types{{in[1].dtype, in[0].shape}};
}

Var Centered(C op) { return Cast(op.x(0), op.x(1).dtype()) - op.attrs().Int("zero_point"); }

Var SpreadScale(C op) {
  const Var scale = op.x(1);
  return scale.rank() == 0
             ? scale
             : Reshape(scale, OnlyAlong(op.x(0), op.attrs().Int("axis"), scale.dim(0)));
}

absl::StatusOr<Types> InferFakeQuant(const Types& in, const Attrs& attrs) {
  const int64_t bits = attrs.Int("bits");
  if (bits < 2 || bits > 16) return InvalidArgument("bits is ", bits, ", expected 2 to 16");
  for (const Type& given : {in[1], in[2]}) {
    const absl::StatusOr<Shape> common = BroadcastShapes(in[0].shape, given.shape);
    if (given.dtype != in[0].dtype || !common.ok() || *common != in[0].shape)
      return InvalidArgument("the scale and zero point must broadcast to ", in[0], ", but one is ",
                             given);
  }
  return SameAsFloatInput(in, attrs);
}

Var LevelOf(C op) { return Round(op.x(0) / op.x(1)) + op.x(2); }
Var Kept(C op, const Var& level) {
  return Clamp(level, {0, static_cast<double>((1 << op.attrs().Int("bits")) - 1)});
}

}  // namespace

std::vector<OpDef> QuantizationOps() {
  return {
      // Takes (x, scale): round(x / scale) + zero_point, saturated.
      OpDef("quantize")
          .Inputs(2)
          .OptionalAttr("zero_point", 0)
          .OptionalAttr("signed", false)
          .Infers(InferQuantize)
          .Decomposes([](C op) -> Vars {
            const Var level = Round(op.x(0) / op.x(1)) + op.attrs().Int("zero_point");
            return {Cast(level, LevelsType(op.attrs()))};
          }),
      // Takes (levels, scale): (levels - zero_point) * scale. A list of scales runs along `axis`.
      OpDef("dequantize")
          .Inputs(2)
          .OptionalAttr("zero_point", 0)
          .OptionalAttr("axis", 0)
          .Infers(InferDequantize)
          .Decomposes([](C op) -> Vars { return {Centered(op) * SpreadScale(op)}; })
          .Gradient([](G g) -> Vars {
            const Var sums = SumTo(g.dy() * Centered(g), SpreadScale(g).shape());
            return {Var(), Reshape(sums, g.x(1).shape())};
          }),
      // Takes (x, scale, zero point): both in turn, on levels from 0. Where the scale is 0, x
      // itself.
      OpDef("fake_quant")
          .Inputs(3)
          .OptionalAttr("bits", 8)
          .Infers(InferFakeQuant)
          .Decomposes([](C op) -> Vars {
            return {Where(op.x(1) > 0, (Kept(op, LevelOf(op)) - op.x(2)) * op.x(1), op.x(0))};
          })
          .Gradient([](G g) -> Vars {
            const Var level = LevelOf(g);
            return {Where(Equal(Kept(g, level), level) | ~(g.x(1) > 0), g.dy(), 0)};
          }),
      ExpandBlocksOp(),
  };
}

}  // namespace scull
