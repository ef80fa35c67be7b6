// These rules import the ops that pad, crop, mask or regroup elements.
#include <algorithm>
#include <map>

#include "scull/framework/primitives/window.h"
#include "scull/io/formats/rules/families.h"
#include "scull/io/formats/rules/operands.h"
#include "scull/operators/tensor/concatenation.h"
#include "scull/operators/tensor/layer_inputs.h"

namespace scull {
namespace {

// Pads one axis with `value`. A negative pad crops.
Var PaddedWith(const Var& value, const Var& x, int axis, const Dim& before, const Dim& after) {
  const Dim length = x.dim(axis), total = before + length + after;
  if (before.is_constant() && after.is_constant()) {
    Vars parts = {x};
    const auto border = [&](const Dim& size) { return BroadcastTo(value, Resized(x, axis, size)); };
    if (before.value() > 0) parts.insert(parts.begin(), border(before));
    if (after.value() > 0) parts.push_back(border(after));
    const Var whole = parts.size() > 1 ? Concat(parts, {axis}) : x;
    return whole.dim(axis) == total ? whole : Slice(whole, axis, Max(0 - before, Dim(0)), total);
  }
  const Var position = Iota(x.builder(), OnlyAlong(x, axis, total), axis);
  const Var index = position - DimValue(x.builder(), before);
  const Var inside = Equal(index, FoldedIndex(index, length, Beyond::kEdge));
  return Where(inside, GatherAlong(x, index, axis), value);
}

// Pads one axis with its own elements, as `beyond` says. A negative pad crops.
Var Continued(Beyond beyond, const Var& x, int axis, const Dim& before, const Dim& after) {
  const Dim cut = Max(0 - before, Dim(0)), kept = x.dim(axis) - cut + Min(after, Dim(0));
  if (kept.is_constant() && kept.value() <= 0)
    return x.builder().Fail(Text("nothing is left of axis ", axis, " to pad with"));
  const Var position = Iota(x.builder(), OnlyAlong(x, axis, before + x.dim(axis) + after), axis);
  const Var index = FoldedIndex(position - DimValue(x.builder(), before + cut), kept, beyond);
  return GatherAlong(x, index + DimValue(x.builder(), cut), axis);
}

// The given axes, resolved and refused if one is repeated; all of x's if none are given.
absl::StatusOr<Ints> ChosenAxes(const Var& x, Ints axes, bool given) {
  if (!given) return AxisRange(0, x.rank());
  for (auto axis = axes.begin(); axis != axes.end(); ++axis) {
    SCULL_ASSIGN_OR_RETURN(*axis, ResolveAxis(*axis, x.rank()));
    if (std::find(axes.begin(), axis, *axis) != axis)
      return InvalidArgument("axis ", *axis, " is listed twice");
  }
  return axes;
}

RuleResult Pad(const NodeUse& use) {
  Var y = use.x();
  Shape pads = ToShape(use.IntList("pads", use.IntList("paddings")));
  if (use.x(1)) {
    SCULL_ASSIGN_OR_RETURN(pads, use.Sizes(1));
  }
  SCULL_ASSIGN_OR_RETURN(Ints axes, use.IntsFrom(3, "axes"));
  SCULL_ASSIGN_OR_RETURN(axes, ChosenAxes(y, axes, use.x(3).ok()));
  if (pads.size() != 2 * axes.size())
    return InvalidArgument("the pads are ", pads, ", expected two for each of the axes ", axes);
  const std::string mode = use.String("mode", "constant");
  const std::map<std::string, Beyond> others = {
      {"edge", Beyond::kEdge}, {"reflect", Beyond::kReflect}, {"wrap", Beyond::kWrap}};
  if (mode != "constant" && !others.contains(mode)) return Unsupported("mode '", mode, "'");
  const Var value = use.x(2) && Product(use.x(2).shape()) != 0
                        ? OnlyElement(use.x(2), "constant_value")
                        : use.builder().Scalar(use.Float("value"), y.dtype());
  for (size_t i = 0; i < axes.size(); ++i) {
    const auto axis = static_cast<int>(axes[i]);
    const Dim &before = pads[i], &after = pads[axes.size() + i];
    if (before == 0 && after == 0) continue;
    y = mode == "constant" ? PaddedWith(value, y, axis, before, after)
                           : Continued(others.at(mode), y, axis, before, after);
  }
  return Vars{y};
}

RuleResult CenterCropPad(const NodeUse& use) {
  Var y = use.x();
  SCULL_ASSIGN_OR_RETURN(const Shape sizes, use.Sizes(1));
  SCULL_ASSIGN_OR_RETURN(const Ints axes, ChosenAxes(y, use.IntList("axes"), use.has("axes")));
  if (sizes.size() != axes.size())
    return InvalidArgument("the shape is ", sizes, ", expected a size for each of the axes ", axes);
  const Var zero = use.builder().Scalar(0, y.dtype());
  for (size_t i = 0; i < axes.size(); ++i) {
    const Dim growth = sizes[i] - y.dim(axes[i]);
    const Dim before = Max(growth, Dim(0)) / 2 - Max(0 - growth, Dim(0)) / 2;
    y = PaddedWith(zero, y, static_cast<int>(axes[i]), before, growth - before);
  }
  return Vars{y};
}

struct SpatialBlocks {
  Dim size;
  // Whether the channels of one block's pixel are neighbours, and not the pixels of one channel.
  bool depth_last;
};

absl::StatusOr<SpatialBlocks> BlocksOf(const NodeUse& use) {
  SCULL_RETURN_IF_ERROR(ExpectRank(use.x(), "the input", 4, 4));
  const int64_t size = use.Int("blocksize");
  if (size < 1) return InvalidArgument("blocksize is ", size, ", expected 1 or more");
  const std::string mode = use.String("mode", "DCR");
  if (mode != "DCR" && mode != "CRD") return Unsupported("mode '", mode, "'");
  return SpatialBlocks{size, mode == "DCR"};
}

RuleResult DepthToSpace(const NodeUse& use) {
  SCULL_ASSIGN_OR_RETURN(const SpatialBlocks blocks, BlocksOf(use));
  const Var x = use.x();
  const Dim n = x.dim(0), h = x.dim(2), w = x.dim(3), b = blocks.size, c = x.dim(1) / (b * b);
  const Var spread = blocks.depth_last
                         ? Transpose(Reshape(x, {n, b, b, c, h, w}), {0, 3, 4, 1, 5, 2})
                         : Transpose(Reshape(x, {n, c, b, b, h, w}), {0, 1, 4, 2, 5, 3});
  return Vars{Reshape(spread, {n, c, h * b, w * b})};
}

RuleResult SpaceToDepth(const NodeUse& use) {
  SCULL_ASSIGN_OR_RETURN(const SpatialBlocks blocks, BlocksOf(use));
  const Var x = use.x();
  const Dim n = x.dim(0), c = x.dim(1), b = blocks.size, h = x.dim(2) / b, w = x.dim(3) / b;
  const Ints order = blocks.depth_last ? Ints{0, 3, 5, 1, 2, 4} : Ints{0, 1, 3, 5, 2, 4};
  return Vars{Reshape(Transpose(Reshape(x, {n, c, h, b, w, b}), order), {n, c * b * b, h, w})};
}

RuleResult Col2Im(const NodeUse& use) {
  const Var x = use.x();
  SCULL_RETURN_IF_ERROR(ExpectRank(x, "the input", 3, 3));
  SCULL_ASSIGN_OR_RETURN(Shape image, use.Sizes(1));
  SCULL_ASSIGN_OR_RETURN(const Ints kernel, use.KnownInts(2));
  if (image.size() > 3) return Unsupported("an image of ", image.size(), " axes");
  const Dim taps = Product(ToShape(kernel));
  image.insert(image.begin(), {x.dim(0), x.dim(1) / taps});
  const Attrs window = {{"stride", use.IntList("strides")},
                        {"dilation", use.IntList("dilations")},
                        {"pads", use.IntList("pads")}};
  SCULL_ASSIGN_OR_RETURN(
      const auto placed,
      ResolveWindow(image, kernel, window.With("pad_mode", "explicit").With("ceil_mode", false)));
  const Var windows = Reshape(x, WindowOutputShape({image[0], image[1], taps}, placed));
  return Vars{Fold(windows, image, kernel, window)};
}

// For each element of x's last two axes: 0 on the main diagonal, and positive above it.
Var Diagonals(const Var& x) {
  const Var column = Iota(x.builder(), {x.dim(-1)}, 0);
  return column - Iota(x.builder(), {x.dim(-2), 1}, 0);
}

RuleResult Trilu(const NodeUse& use) {
  const Var diagonal = Diagonals(use.x());
  const Var k = use.x(1) ? OnlyElement(use.x(1), "k") : use.builder().Scalar(0, DType::kInt64);
  return Vars{Where(use.Flag("upper", true) ? diagonal >= k : diagonal <= k, use.x(), 0)};
}

RuleResult EyeLike(const NodeUse& use) {
  SCULL_RETURN_IF_ERROR(ExpectRank(use.x(), "the input", 2, 2));
  SCULL_ASSIGN_OR_RETURN(const DType dtype, TypeAttribute(use, "dtype", use.x().dtype()));
  return Vars{Cast(Equal(Diagonals(use.x()), use.Int("k")), dtype)};
}

}  // namespace

Rules RearrangementRules() {
  return {
      {"Pad", 1, 4, "mode paddings pads value", Pad},
      {"CenterCropPad", 2, 2, "axes", CenterCropPad},
      {"DepthToSpace", 1, 1, "blocksize mode", DepthToSpace},
      {"SpaceToDepth", 1, 1, "blocksize mode", SpaceToDepth},
      {"Col2Im", 3, 3, "dilations pads strides", Col2Im},
      {"Trilu", 1, 2, "upper", Trilu},
      {"EyeLike", 1, 1, "dtype k", EyeLike},
  };
}

}  // namespace scull
