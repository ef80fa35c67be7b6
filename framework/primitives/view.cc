// Ops that only rearrange elements, and that the executor turns into strides.
#include <algorithm>

#include "scull/framework/primitives.h"
#include "scull/framework/primitives/primitive_ops.h"

namespace scull {
namespace {

using G = const GradContext&;

absl::StatusOr<Types> InferReshape(const Types& in, const Attrs& attrs) {
  const Shape& shape = attrs.ShapeOf("shape");
  const Dim difference = Product(shape) - Product(in[0].shape);
  // With symbols the two may still agree for the sizes that a run is given.
  if (difference.is_constant() && difference != 0) {
    return InvalidArgument("cannot reshape ", in[0].shape, " to ", shape);
  }
  return Types{{in[0].dtype, shape}};
}

absl::StatusOr<Types> InferTranspose(const Types& in, const Attrs& attrs) {
  const Ints& order = attrs.IntList("order");
  Type result{in[0].dtype};
  std::vector<bool> seen(in[0].shape.size());
  for (const int64_t axis : order) {
    if (axis < 0 || axis >= std::ssize(seen) || seen[axis]) break;
    seen[axis] = true;
    result.shape.push_back(in[0].shape[axis]);
  }
  if (order.size() != seen.size() || result.shape.size() != seen.size()) {
    return InvalidArgument("order ", order, " must list each axis of ", in[0].shape, " once");
  }
  return Types{result};
}

Vars TransposeGradient(G g) {
  const Ints& order = g.attrs().IntList("order");
  Ints inverse(order.size());
  for (int64_t i = 0; i < std::ssize(order); ++i) inverse[order[i]] = i;
  return {Transpose(g.dy(), inverse)};
}

absl::StatusOr<Types> InferBroadcast(const Types& in, const Attrs& attrs) {
  const Shape& shape = attrs.ShapeOf("shape");
  if (const auto both = BroadcastShapes(in[0].shape, shape); !both.ok() || *both != shape) {
    return InvalidArgument("cannot broadcast ", in[0].shape, " to ", shape);
  }
  return Types{{in[0].dtype, shape}};
}

absl::StatusOr<Types> InferSlice(const Types& in, const Attrs& attrs) {
  SCULL_ASSIGN_OR_RETURN(const int axis, ResolveAxis(attrs.Int("axis"), in[0].shape.size()));
  const Shape& range = attrs.ShapeOf("range");
  if (range.size() != 2) return InvalidArgument("range is [start, count], not ", range);
  if (attrs.Int("step") == 0) return InvalidArgument("step cannot be 0");
  const Dim& length = in[0].shape[axis];
  const auto negative = [](const Dim& dim) { return dim.is_constant() && dim.value() < 0; };
  const auto outside = [&](const Dim& at) { return negative(at) || negative(length - 1 - at); };
  if (range[1] != 0 &&
      (outside(range[0]) || outside(range[0] + (range[1] - 1) * attrs.Int("step")))) {
    return InvalidArgument(range[1], " positions from ", range[0], " in steps of ",
                           attrs.Int("step"), " leave axis ", axis, ", whose size is ", length);
  }
  Type result = in[0];
  result.shape[axis] = range[1];
  return Types{result};
}

Vars SliceGradient(G g) {
  const int axis = *ResolveAxis(g.attrs().Int("axis"), g.x().rank());
  Shape along(g.x().rank(), 1);
  along[axis] = g.y().dim(axis);
  const Var steps = Iota(g.builder(), along, axis) * g.attrs().Int("step");
  const Var index = steps + DimValue(g.builder(), g.attrs().ShapeOf("range")[0]);
  return {ScatterAlong(g.dy(), index, axis, g.x().dim(axis))};
}

}  // namespace

std::vector<OpDef> ViewPrimitives() {
  const auto pass = [](G g) -> Vars { return {g.dy()}; };
  return {
      Primitive("identity").Infers(SameAsInput).Gradient(pass),
      Primitive("stop_gradient").Infers(SameAsInput).StopsGradient(),
      Primitive("reshape")
          .RequiredAttr("shape", AttrKind::kShape)
          .Infers(InferReshape)
          .Gradient([](G g) -> Vars { return {Reshape(g.dy(), g.x().shape())}; }),
      Primitive("transpose")
          .RequiredAttr("order", AttrKind::kInts)
          .Infers(InferTranspose)
          .Gradient(TransposeGradient),
      Primitive("broadcast")
          .RequiredAttr("shape", AttrKind::kShape)
          .Infers(InferBroadcast)
          .Gradient(pass),
      Primitive("slice")
          .RequiredAttr("axis", AttrKind::kInt)
          .RequiredAttr("range", AttrKind::kShape)
          .OptionalAttr("step", 1)
          .Infers(InferSlice)
          .Gradient(SliceGradient),
  };
}

Var StopGradient(const Arg& x) { return x.builder().Op("stop_gradient", {x}); }

Var Reshape(const Arg& x, const Shape& shape) {
  Shape sizes = shape;
  if (const auto free = std::ranges::find(sizes, Dim(-1)); free != sizes.end()) {
    // Cancelling equal sizes first keeps the result exact for symbols and for a size of 0.
    Shape dividend = x.shape();
    Dim divisor = 1;
    for (auto size = sizes.begin(); size != sizes.end(); ++size) {
      if (size == free) continue;
      if (const auto same = std::ranges::find(dividend, *size); same != dividend.end()) {
        dividend.erase(same);
      } else {
        divisor = divisor * *size;
      }
    }
    *free = Product(dividend) / divisor;
    const Dim rest = Product(dividend) - *free * divisor;
    if (std::ranges::count(shape, Dim(-1)) > 1 || (rest.is_constant() && rest != 0)) {
      return x.builder().Fail(Text("cannot reshape ", x.shape(), " to ", shape));
    }
  }
  if (sizes == x.shape()) return x;
  return x.builder().Op("reshape", {x}, {{"shape", sizes}});
}

Var Transpose(const Arg& x, const Ints& order) {
  Ints axes = order;
  for (int64_t& axis : axes) axis += axis < 0 ? x.rank() : 0;
  return x.builder().Op("transpose", {x}, {{"order", axes}});
}

Var BroadcastTo(const Arg& x, const Shape& shape) {
  if (shape == x.shape()) return x;
  return x.builder().Op("broadcast", {x}, {{"shape", shape}});
}

Var Slice(const Arg& x, int64_t axis, const Dim& start, const Dim& count, int64_t step) {
  return x.builder().Op("slice", {x},
                        {{"axis", axis}, {"range", Shape{start, count}}, {"step", step}});
}

Var Unsqueeze(const Arg& x, int64_t axis) {
  const absl::StatusOr<int> index = ResolveAxis(axis, x.rank() + 1);
  if (!index.ok()) return x.builder().Fail(WithContext(index.status(), "Unsqueeze"));
  Shape shape = x.shape();
  shape.insert(shape.begin() + *index, 1);
  return Reshape(x, shape);
}

Var Squeeze(const Arg& x, int64_t axis) {
  const absl::StatusOr<int> index = ResolveAxis(axis, x.rank());
  if (!index.ok() || x.shape()[*index] != 1) {
    return x.builder().Fail(Text("Squeeze: ", x.shape(), " has no axis ", axis, " of size 1"));
  }
  Shape shape = x.shape();
  shape.erase(shape.begin() + *index);
  return Reshape(x, shape);
}

}  // namespace scull
