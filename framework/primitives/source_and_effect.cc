// Ops at a program's edges: values from nothing, checks that refuse a run, and state writes.
#include "scull/framework/primitives.h"
#include "scull/framework/primitives/primitive_ops.h"

namespace scull {
namespace {

constexpr int kMostShown = 4;  // The values that one check's message can show.

absl::StatusOr<Types> InferConstant(const Types&, const Attrs& attrs) {
  const Tensor& value = attrs.TensorOf("value");
  return Types{{value.dtype(), ToShape(value.dims())}};
}

absl::StatusOr<Types> InferIota(const Types&, const Attrs& attrs) {
  const Shape& shape = attrs.ShapeOf("shape");
  SCULL_RETURN_IF_ERROR(ResolveAxis(attrs.Int("axis"), shape.size()).status());
  return Types{{DType::kInt64, shape}};
}

absl::StatusOr<Types> InferDim(const Types&, const Attrs& attrs) {
  const Shape& size = attrs.ShapeOf("size");
  if (size.size() != 1) return InvalidArgument("size is one expression, not ", size);
  return Types{{DType::kInt64}};
}

absl::StatusOr<Types> InferCheck(const Types& in, const Attrs&) {
  if (in[1].dtype != DType::kBool) return InvalidArgument("the condition must be bool");
  for (size_t i = 2; i < in.size(); ++i) {
    if (!in[i].shape.empty() && in[i].shape != in[1].shape) {
      return InvalidArgument("a shown value must be a scalar or have the condition's shape");
    }
  }
  return Types{in[0]};
}

absl::StatusOr<Types> InferAssign(const Types& in, const Attrs&) {
  if (in.size() == 2) SCULL_RETURN_IF_ERROR(ExpectType("the condition", in[1], {DType::kBool}));
  return Types{in[0]};
}

// The inputs are the state, the row numbers and the new values of those rows.
absl::StatusOr<Types> InferAssignRows(const Types& in, const Attrs&) {
  if (in[0].shape.empty() || in[1].shape.size() != 1 || in[1].dtype != DType::kInt64) {
    return InvalidArgument("it takes state with rows, and an int64 list of row numbers");
  }
  Type values = in[0];
  values.shape[0] = in[1].shape[0];
  SCULL_RETURN_IF_ERROR(ExpectType("the values", in[2], values));
  return Types{in[0]};
}

}  // namespace

std::vector<OpDef> SourceAndEffectPrimitives() {
  return {
      Primitive("constant")
          .Inputs(0)
          .RequiredAttr("value", AttrKind::kTensor)
          .Infers(InferConstant),
      Primitive("iota")
          .Inputs(0)
          .RequiredAttr("shape", AttrKind::kShape)
          .RequiredAttr("axis", AttrKind::kInt)
          .Infers(InferIota),
      Primitive("dim").Inputs(0).RequiredAttr("size", AttrKind::kShape).Infers(InferDim),
      Primitive("check")
          .Inputs(2, 2 + kMostShown)
          .RequiredAttr("message", AttrKind::kString)
          .Infers(InferCheck)
          .Gradient([](const GradContext& g) -> Vars { return {g.dy()}; }),
      Primitive("assign").Inputs(1, 2).Infers(InferAssign),
      Primitive("assign_rows").Inputs(3).Infers(InferAssignRows),
  };
}

Var Iota(Builder builder, const Shape& shape, int64_t axis) {
  return builder.Op("iota", {}, {{"shape", shape}, {"axis", axis}});
}

Var DimValue(Builder builder, const Dim& dim, DType dtype) {
  return Cast(builder.Op("dim", {}, {{"size", Shape{dim}}}), dtype);
}

Var FullLike(const Arg& x, double value) {
  return BroadcastTo(x.builder().Scalar(value, x.dtype()), x.shape());
}

Var Checked(const Arg& x, const Arg& ok, const std::string& message, const Vars& shown) {
  Vars inputs = {x, ok};
  inputs.insert(inputs.end(), shown.begin(), shown.end());
  return x.builder().Op("check", inputs, {{"message", message}});
}

}  // namespace scull
