// Ops that move elements by index: gather and unfold, and their transposes.
#include "scull/framework/primitives.h"
#include "scull/framework/primitives/primitive_ops.h"
#include "scull/framework/primitives/window.h"

namespace scull {
namespace {

using G = const GradContext&;

// Checks the index, the second input, against the first, and returns the axis.
absl::StatusOr<int> IndexedAxis(const Types& in, const Attrs& attrs) {
  const Shape& data = in[0].shape;
  const Shape& index = in[1].shape;
  SCULL_ASSIGN_OR_RETURN(const int axis, ResolveAxis(attrs.Int("axis"), data.size()));
  if (in[1].dtype != DType::kInt64) return InvalidArgument("the index must be int64");
  bool fits = index.size() == data.size();
  for (int i = 0; fits && i < std::ssize(data); ++i) {
    fits = i == axis || index[i] == 1 || index[i] == data[i];
  }
  if (fits) return axis;
  return InvalidArgument("the index needs the data's rank, and its size or 1 off axis ", axis);
}

absl::StatusOr<Types> InferGather(const Types& in, const Attrs& attrs) {
  SCULL_ASSIGN_OR_RETURN(const int axis, IndexedAxis(in, attrs));
  Type result = in[0];
  result.shape[axis] = in[1].shape[axis];
  return Types{result};
}

absl::StatusOr<Types> InferScatter(const Types& in, const Attrs& attrs) {
  SCULL_ASSIGN_OR_RETURN(const int axis, IndexedAxis(in, attrs));
  if (in[0].dtype == DType::kBool) return InvalidArgument("it adds numbers, not bools");
  if (in[1].shape[axis] != in[0].shape[axis]) {
    return InvalidArgument("the index and the values differ along axis ", axis);
  }
  const Shape& length = attrs.ShapeOf("length");
  if (length.size() != 1) return InvalidArgument("length is one size, not ", length);
  Type result = in[0];
  result.shape[axis] = length[0];
  return Types{result};
}

absl::StatusOr<Shape> UnfoldedShape(const Shape& image, const Attrs& attrs) {
  const Ints& kernel = attrs.IntList("kernel");
  SCULL_ASSIGN_OR_RETURN(const auto window, ResolveWindow(image, kernel, attrs));
  return WindowOutputShape({image[0], image[1], ElementCount(kernel)}, window);
}

absl::StatusOr<Types> InferUnfold(const Types& in, const Attrs& attrs) {
  SCULL_ASSIGN_OR_RETURN(Shape shape, UnfoldedShape(in[0].shape, attrs));
  return Types{{in[0].dtype, std::move(shape)}};
}

absl::StatusOr<Types> InferFold(const Types& in, const Attrs& attrs) {
  if (in[0].dtype == DType::kBool) return InvalidArgument("it adds numbers, not bools");
  SCULL_ASSIGN_OR_RETURN(const Shape windows, UnfoldedShape(attrs.ShapeOf("image"), attrs));
  SCULL_RETURN_IF_ERROR(ExpectType("the input", in[0], {in[0].dtype, windows}));
  return Types{{in[0].dtype, attrs.ShapeOf("image")}};
}

}  // namespace

std::vector<OpDef> IndexingPrimitives() {
  return {
      Primitive("gather")
          .Inputs(2)
          .RequiredAttr("axis", AttrKind::kInt)
          .Infers(InferGather)
          .Gradient([](G g) -> Vars {
            const int64_t axis = g.attrs().Int("axis");
            return {ScatterAlong(g.dy(), g.x(1), axis, g.x().dim(axis))};
          }),
      Primitive("scatter")
          .Inputs(2)
          .RequiredAttr("axis", AttrKind::kInt)
          .RequiredAttr("length", AttrKind::kShape)
          .Infers(InferScatter)
          .Gradient(
              [](G g) -> Vars { return {GatherAlong(g.dy(), g.x(1), g.attrs().Int("axis"))}; }),
      WithWindowAttrs(Primitive("unfold"))
          .RequiredAttr("kernel", AttrKind::kInts)
          .OptionalAttr("fill", 0.0)
          .Infers(InferUnfold)
          .Gradient([](G g) -> Vars {
            return {
                Fold(g.dy(), g.x().shape(), g.attrs().IntList("kernel"), WindowAttrsOf(g.attrs()))};
          }),
      WithWindowAttrs(Primitive("fold"))
          .RequiredAttr("kernel", AttrKind::kInts)
          .RequiredAttr("image", AttrKind::kShape)
          .Infers(InferFold)
          .Gradient([](G g) -> Vars {
            return {Unfold(g.dy(), g.attrs().IntList("kernel"), WindowAttrsOf(g.attrs()))};
          }),
  };
}

Var GatherAlong(const Arg& x, const Arg& index, int64_t axis) {
  return x.builder().Op("gather", {x, index}, {{"axis", axis}});
}

Var ScatterAlong(const Arg& values, const Arg& index, int64_t axis, const Dim& length) {
  return values.builder().Op("scatter", {values, index},
                             {{"axis", axis}, {"length", Shape{length}}});
}

Var Unfold(const Arg& x, const Ints& kernel, const Attrs& window, double fill) {
  return x.builder().Op("unfold", {x}, window.With("kernel", kernel).With("fill", fill));
}

Var Fold(const Arg& windows, const Shape& image, const Ints& kernel, const Attrs& window) {
  return windows.builder().Op("fold", {windows},
                              window.With("kernel", kernel).With("image", image));
}

}  // namespace scull
