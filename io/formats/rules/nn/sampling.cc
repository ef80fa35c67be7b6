// These rules import GridSample and AffineGrid, which read an image between its pixels, at places
// that come from data.

#include "scull/io/formats/rules/families.h"
#include "scull/io/formats/rules/operands.h"
#include "scull/operators/tensor/concatenation.h"

namespace scull {
namespace {

// For each place, one of the pixels that it reads, and that pixel's share.
struct Tap {
  Var index, weight;
};

// Keys' cubic convolution with a = -0.75, at a distance up to 1, and from 1 to 2.
Var NearCubic(const Var& d) { return (1.25 * d - 2.25) * d * d + 1; }
Var FarCubic(const Var& d) { return ((3.75 - 0.75 * d) * d - 6) * d + 3; }

// Along one axis, for places measured in pixels. The indices may lie outside the image.
absl::StatusOr<std::vector<Tap>> TapsAt(const Var& place, const std::string& mode) {
  if (mode == "nearest")
    return std::vector<Tap>{{Cast(Round(place), DType::kInt64), FullLike(place, 1)}};
  const Var floor = Floor(place);
  const Var left = Cast(floor, DType::kInt64), past = place - floor;
  if (mode == "linear" || mode == "bilinear")
    return std::vector<Tap>{{left, 1 - past}, {left + 1, past}};
  if (mode != "cubic" && mode != "bicubic") return Unsupported("mode '", mode, "'");
  return std::vector<Tap>{{left - 1, FarCubic(1 + past)},
                          {left, NearCubic(past)},
                          {left + 1, NearCubic(1 - past)},
                          {left + 2, FarCubic(2 - past)}};
}

RuleResult GridSample(const NodeUse& use) {
  const Var x = use.x();
  SCULL_RETURN_IF_ERROR(ExpectRank(x, "the input", 3, kAnyRank));
  SCULL_RETURN_IF_ERROR(ExpectRank(use.x(1), "the grid", x.rank(), x.rank()));
  const int axes = x.rank() - 2;
  if (axes > 3) return Unsupported("an image of ", axes, " axes");
  const std::string padding = use.String("padding_mode", "zeros");
  if (padding != "zeros" && padding != "border" && padding != "reflection")
    return Unsupported("padding_mode '", padding, "'");
  const bool corners = use.Flag("align_corners");
  const Beyond mirrored = corners ? Beyond::kReflect : Beyond::kSymmetric;
  const Beyond beyond = padding == "reflection" ? mirrored : Beyond::kEdge;
  Shape shape = use.x(1).shape();
  shape.front() = x.dim(0);
  shape.back() = axes;
  const Dim places = Product({shape.begin() + 1, shape.end() - 1});
  const Var grid = Reshape(InShape(use.x(1), shape, "the grid"), {x.dim(0), 1, places, axes});

  Builder builder = use.builder();
  // These index the flattened axes so far.
  std::vector<Tap> taps = {{builder.Scalar(0, DType::kInt64), builder.Scalar(1, grid.dtype())}};
  for (int axis = 0; axis < axes; ++axis) {
    const Dim length = x.dim(2 + axis);
    const Var size = DimValue(builder, length, grid.dtype()), stride = DimValue(builder, length);
    const Var share = (Squeeze(Slice(grid, 3, axes - 1 - axis, 1), 3) + 1) / 2;
    SCULL_ASSIGN_OR_RETURN(
        const std::vector<Tap> along,
        TapsAt(corners ? share * (size - 1) : share * size - 0.5, use.String("mode", "linear")));
    std::vector<Tap> combined;
    for (const Tap& tap : along) {
      const Var index = FoldedIndex(tap.index, length, beyond);
      const Var weight =
          padding == "zeros" ? Where(Equal(index, tap.index), tap.weight, 0) : tap.weight;
      for (const Tap& outer : taps)
        combined.push_back({outer.index * stride + index, outer.weight * weight});
    }
    taps = std::move(combined);
  }
  const Var pixels =
      Reshape(x, {x.dim(0), x.dim(1), Product({x.shape().begin() + 2, x.shape().end()})});
  Var sum;
  for (const Tap& tap : taps) {
    const Var read = Cast(GatherAlong(pixels, tap.index, 2), grid.dtype());
    sum = sum ? sum + read * tap.weight : read * tap.weight;
  }
  shape.pop_back();
  shape.insert(shape.begin() + 1, x.dim(1));
  return Vars{Reshape(Cast(sum, x.dtype()), shape)};
}

RuleResult AffineGrid(const NodeUse& use) {
  SCULL_ASSIGN_OR_RETURN(const Shape size, use.Sizes(1));
  if (size.size() != 4 && size.size() != 5)
    return InvalidArgument("the size is ", size, ", expected 4 or 5 values");
  Shape shape(size.begin() + 2, size.end());
  const int64_t axes = std::ssize(shape);
  const Dim batch = use.Freed(size[0], use.x().dim(0));
  const Var theta = InShape(use.x(), {batch, axes, axes + 1}, "theta");
  const Builder builder = use.builder();
  const bool corners = use.Flag("align_corners");
  Vars coordinates;  // x first, which runs along the last axis.
  for (int64_t axis = axes - 1; axis >= 0; --axis) {
    const Var doubled = Cast(2 * Iota(builder, shape, axis) + (corners ? 0 : 1), theta.dtype());
    const Dim span = corners ? Max(shape[axis] - 1, Dim(1)) : shape[axis];
    coordinates.push_back(doubled / DimValue(builder, span, theta.dtype()) - 1);
  }
  coordinates.push_back(FullLike(coordinates[0], 1));
  const Var points = Reshape(Stack(coordinates, {.axis = -1}), {Product(shape), axes + 1});
  shape.insert(shape.begin(), batch);
  shape.emplace_back(axes);
  return Vars{Reshape(Matmul(points, theta, {.transpose_b = true}), shape)};
}

}  // namespace

Rules SamplingRules() {
  return {
      {"GridSample", 2, 2, "align_corners mode padding_mode", GridSample},
      {"AffineGrid", 2, 2, "align_corners", AffineGrid},
  };
}

}  // namespace scull
