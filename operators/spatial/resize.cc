#include "scull/operators/spatial/resize.h"

#include <cmath>

#include "scull/framework/primitives.h"
#include "scull/operators/families.h"
#include "scull/operators/spatial/window_options.h"

namespace scull {
namespace {

constexpr int64_t kLargestScale = 1 << 12;

// A scale as a fraction of whole numbers, so that positions can be worked out exactly in integers.
struct Ratio {
  Dim outputs, inputs;
};

// The simplest fraction that equals `scale` within rounding, or else a close one.
Ratio AsRatio(double scale) {
  constexpr int64_t kLargestExact = 1 << 12, kFine = 1 << 24;
  for (int64_t inputs = 1; inputs <= kLargestExact; ++inputs) {
    const double outputs = scale * static_cast<double>(inputs);
    if (std::abs(outputs - std::round(outputs)) < 1e-9) return {std::llround(outputs), inputs};
  }
  return {std::llround(scale * kFine), kFine};
}

Var ResizeAxis(const Var& x, int axis, const Dim& size, const Ratio& ratio,
               const ResizeOptions& options) {
  const auto value = [&](const Dim& dim) { return DimValue(x.builder(), dim); };
  Shape along(x.rank(), 1);
  along[axis] = size;
  const Var at = Iota(x.builder(), along, axis);
  const Var last = value(x.dim(axis) - 1);
  const auto pick = [&](const Var& index) { return GatherAlong(x, Minimum(index, last), axis); };

  // Each output's place in the input is `place` over `unit`.
  const Var unit = value(options.align_corners ? Max(size - 1, Dim(1)) : ratio.outputs * 2);
  Var place = at * value(options.align_corners ? x.dim(axis) - 1 : ratio.inputs * 2);
  if (options.mode == "nearest") return pick(place / unit);
  if (!options.align_corners) place = Maximum(place + value(ratio.inputs - ratio.outputs), 0);
  const Var before = place / unit;
  const Var remainder = Cast(place - before * unit, x.dtype());
  const Var share = remainder / Cast(unit, x.dtype());
  const Var low = pick(before);
  return low + (pick(before + 1) - low) * share;
}

bool CheckResize(const Var& x, const ResizeOptions& options) {
  Builder builder = x.builder();
  const bool linear = options.mode == "bilinear";
  CheckOption(builder, linear || options.mode == "nearest", "mode", options.mode,
              "nearest or bilinear");
  CheckOption(builder, linear || !options.align_corners, "align_corners", "true",
              "false in nearest mode");
  CheckOption(builder, !linear || IsFloat(x.dtype()), "the input", x.type(),
              "floats in bilinear mode");
  if (!HasSpatialAxes(x)) return false;
  if (const std::optional<double> scale = options.scale) {
    CheckOption(builder, *scale >= 1.0 / kLargestScale && *scale <= kLargestScale, "scale", *scale,
                Text("1/", kLargestScale, " to ", kLargestScale));
    CheckOption(builder, options.size.values().empty(), "size", options.size.values(),
                "none when a scale is given");
  } else {
    CheckSizes(builder, "size", options.size, x.rank() - 2);
  }
  return builder.status().ok();
}

}  // namespace

Var Resize(const Arg& x, const ResizeOptions& options) {
  if (!CheckResize(x, options)) return x.builder().Fail(x.builder().status());
  // With the channels last, as the executor keeps them, each pick copies whole pixels.
  const int spatial = x.rank() - 2;
  Ints to_last = AxisRange(0, x.rank()), back(x.rank());
  std::rotate(to_last.begin() + 1, to_last.begin() + 2, to_last.end());
  for (int axis = 0; axis < x.rank(); ++axis) back[to_last[axis]] = axis;

  Var y = Transpose(x, to_last);
  for (int axis = spatial; axis > 0 && y.ok(); --axis) {
    const Dim length = y.dim(axis);
    const Ratio ratio = options.scale ? AsRatio(*options.scale)
                                      : Ratio{options.size.ForRank(spatial)[axis - 1], length};
    const Dim size = options.scale ? length * ratio.outputs / ratio.inputs : ratio.outputs;
    if (length == 0 || size == 0) {
      return x.builder().Fail(
          Text("cannot resize axis ", axis + 1, " of ", x.shape(), " to ", size));
    }
    y = ResizeAxis(y, axis, size, ratio, options);
  }
  return Transpose(y, back);
}

void AddResize(Catalogue& catalogue) {
  catalogue.AddLayer<ResizeOptions>("resize", "Resamples an image to another size.", Resize);
}

}  // namespace scull
