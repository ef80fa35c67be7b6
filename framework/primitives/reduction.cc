// Ops that combine elements along axes: reductions, running sums, sorting and matrix products.

#include "scull/framework/primitives.h"
#include "scull/framework/primitives/primitive_ops.h"

namespace scull {
namespace {

using G = const GradContext&;

absl::StatusOr<Shape> ReducedShape(const Shape& shape, const Ints& axes, bool keep_dims) {
  std::vector<bool> reduced(shape.size());
  for (const int64_t axis : axes) {
    SCULL_ASSIGN_OR_RETURN(const int index, ResolveAxis(axis, shape.size()));
    if (reduced[index]) return InvalidArgument("axes ", axes, " list an axis twice");
    reduced[index] = true;
  }
  Shape result;
  for (size_t i = 0; i < shape.size(); ++i) {
    if (!reduced[i] || keep_dims) result.push_back(reduced[i] ? 1 : shape[i]);
  }
  return result;
}

absl::Status ExpectNumbers(const Type& type) {
  if (type.dtype != DType::kBool) return {};
  return InvalidArgument("it takes numbers, not bool; cast the input");
}

OpDef Reduction(const char* type, bool takes_bool) {
  return Primitive(type)
      .RequiredAttr("axes", AttrKind::kInts)
      .OptionalAttr("keep_dims", false)
      .Infers([takes_bool](const Types& in, const Attrs& attrs) -> absl::StatusOr<Types> {
        if (!takes_bool) SCULL_RETURN_IF_ERROR(ExpectNumbers(in[0]));
        SCULL_ASSIGN_OR_RETURN(
            Shape shape, ReducedShape(in[0].shape, attrs.IntList("axes"), attrs.Flag("keep_dims")));
        return Types{{in[0].dtype, std::move(shape)}};
      });
}

// A reduction's result or its gradient, ready to broadcast against the input.
Var WithKeptDims(G g, const Var& reduced) {
  return Reshape(reduced, *ReducedShape(g.x().shape(), g.attrs().IntList("axes"), true));
}

Vars ExtremeGradient(G g) {
  const Var wins = Equal(g.x(), WithKeptDims(g, g.y()));
  const Var ties = ReduceSum(Cast(wins, g.x().dtype()), g.attrs().IntList("axes"), true);
  return {Where(wins, WithKeptDims(g, g.dy()) / ties, 0)};
}

absl::StatusOr<Types> InferAlongAxis(const Types& in, const Attrs& attrs, DType dtype) {
  SCULL_RETURN_IF_ERROR(ExpectNumbers(in[0]));
  SCULL_RETURN_IF_ERROR(ResolveAxis(attrs.Int("axis"), in[0].shape.size()).status());
  return Types{{dtype, in[0].shape}};
}

Vars CumSumGradient(G g) {
  const int64_t axis = g.attrs().Int("axis");
  const auto reverse = [axis](const Var& x) {
    return Slice(x, axis, x.dim(axis) - 1, x.dim(axis), -1);
  };
  return {reverse(CumSum(reverse(g.dy()), axis))};
}

absl::StatusOr<Types> InferMatmul(const Types& in, const Attrs& attrs) {
  SCULL_RETURN_IF_ERROR(ExpectNumbers(in[0]));
  if (in[0].dtype != in[1].dtype)
    return InvalidArgument("the element types differ; cast one of them");
  Shape a = in[0].shape;
  Shape b = in[1].shape;
  if (a.size() < 2 || b.size() < 2) return InvalidArgument("both operands need at least two axes");
  if (attrs.Flag("transpose_a")) std::swap(a.end()[-1], a.end()[-2]);
  if (attrs.Flag("transpose_b")) std::swap(b.end()[-1], b.end()[-2]);
  if (a.back() != b.end()[-2]) {
    return InvalidArgument("the inner sizes ", a.back(), " and ", b.end()[-2], " differ");
  }
  SCULL_ASSIGN_OR_RETURN(Shape shape,
                         BroadcastShapes({a.begin(), a.end() - 2}, {b.begin(), b.end() - 2}));
  shape.insert(shape.end(), {a.end()[-2], b.back()});
  return Types{{in[0].dtype, shape}};
}

// Each gradient comes out in its operand's own layout, so that no transpose follows.
Vars MatmulGradient(G g) {
  const bool a_is_turned = g.attrs().Flag("transpose_a");
  const bool b_is_turned = g.attrs().Flag("transpose_b");
  const Var a = g.x(0), b = g.x(1), dy = g.dy();
  return {a_is_turned ? Matmul(b, dy, {b_is_turned, true}) : Matmul(dy, b, {false, !b_is_turned}),
          b_is_turned ? Matmul(dy, a, {true, a_is_turned}) : Matmul(a, dy, {!a_is_turned, false})};
}

Var Reduce(const char* type, const Var& x, const Ints& axes, bool keep_dims) {
  return x.builder().Op(type, {x}, {{"axes", axes}, {"keep_dims", keep_dims}});
}

}  // namespace

std::vector<OpDef> ReductionPrimitives() {
  return {
      Reduction("reduce_sum", false).Gradient([](G g) -> Vars {
        return {WithKeptDims(g, g.dy())};
      }),
      Reduction("reduce_max", true).Gradient(ExtremeGradient),
      Reduction("reduce_min", true).Gradient(ExtremeGradient),
      Primitive("cumsum")
          .RequiredAttr("axis", AttrKind::kInt)
          .Infers([](const Types& in, const Attrs& attrs) {
            return InferAlongAxis(in, attrs, in[0].dtype);
          })
          .Gradient(CumSumGradient),
      Primitive("argsort")
          .RequiredAttr("axis", AttrKind::kInt)
          .OptionalAttr("descending", false)
          .Infers([](const Types& in, const Attrs& attrs) {
            return InferAlongAxis(in, attrs, DType::kInt64);
          }),
      Primitive("matmul")
          .Inputs(2)
          .OptionalAttr("transpose_a", false)
          .OptionalAttr("transpose_b", false)
          .Infers(InferMatmul)
          .Gradient(MatmulGradient),
  };
}

Var ReduceSum(const Arg& x) { return ReduceSum(x, AxisRange(0, x.rank())); }
Var ReduceMax(const Arg& x) { return ReduceMax(x, AxisRange(0, x.rank())); }
Var ReduceMin(const Arg& x) { return ReduceMin(x, AxisRange(0, x.rank())); }
Var ReduceSum(const Arg& x, const Ints& axes, bool keep_dims) {
  return Reduce("reduce_sum", x, axes, keep_dims);
}
Var ReduceMax(const Arg& x, const Ints& axes, bool keep_dims) {
  return Reduce("reduce_max", x, axes, keep_dims);
}
Var ReduceMin(const Arg& x, const Ints& axes, bool keep_dims) {
  return Reduce("reduce_min", x, axes, keep_dims);
}

Var SumTo(const Arg& x, const Shape& shape) {
  if (const auto both = BroadcastShapes(shape, x.shape()); !both.ok() || *both != x.shape()) {
    return x.builder().Fail(Text("cannot sum ", x.shape(), " down to ", shape));
  }
  const int64_t extra = x.rank() - std::ssize(shape);
  Ints axes;
  for (int64_t i = 0; i < x.rank(); ++i) {
    if (x.shape()[i] != (i < extra ? 1 : shape[i - extra])) axes.push_back(i);
  }
  return axes.empty() ? Reshape(x, shape) : Reshape(ReduceSum(x, axes), shape);
}

Var CumSum(const Arg& x, int64_t axis) { return x.builder().Op("cumsum", {x}, {{"axis", axis}}); }

Var ArgSort(const Arg& x, int64_t axis, bool descending) {
  return x.builder().Op("argsort", {x}, {{"axis", axis}, {"descending", descending}});
}

Var Matmul(const Arg& a, const Arg& b, const MatmulOptions& options) {
  if (b.rank() == 1) return Squeeze(Matmul(a, Unsqueeze(b, 1), {options.transpose_a, false}), -1);
  if (a.rank() == 1) return Squeeze(Matmul(Unsqueeze(a, 0), b, {false, options.transpose_b}), -2);
  return a.builder().Op(
      "matmul", {a, b},
      {{"transpose_a", options.transpose_a}, {"transpose_b", options.transpose_b}});
}

}  // namespace scull
