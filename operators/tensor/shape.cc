#include "scull/operators/tensor/shape.h"

#include <algorithm>

#include "scull/framework/primitives.h"
#include "scull/operators/families.h"
#include "scull/operators/tensor/concatenation.h"
#include "scull/operators/tensor/layer_inputs.h"

namespace scull {
namespace {

struct ReshapeOptions {
  SCULL_OPTIONS((Ints, shape, {}, "The sizes after the batch axis; one may be -1."));
};

struct DataOptions {
  SCULL_OPTIONS((Ints, shape, {}, "If given, the sizes that each row must have."),
                (std::string, dtype, "", "If given, the element type to convert to."));
};

// In C++ an input is Builder::Input, or a field of Features.
Var Data(const Var& field, const DataOptions& options) {
  Shape expected = ToShape(options.shape);
  expected.insert(expected.begin(), field.dim(0));
  if (!options.shape.empty() && field.shape() != expected) {
    return field.builder().Fail(Text("the data is ", field.shape(), ", expected ", expected));
  }
  const absl::StatusOr<DType> dtype =
      options.dtype.empty() ? field.dtype() : DTypeNamed(options.dtype);
  return dtype.ok() ? Cast(field, *dtype) : field.builder().Fail(dtype.status());
}

Var ReshapeRows(const Var& x, const ReshapeOptions& options) {
  Shape shape = ToShape(options.shape);
  // With a symbolic batch, the op itself could not refuse this before a run.
  if (x.rank() > 0 && std::ranges::count(options.shape, -1) == 0) {
    const Dim row = Product({x.shape().begin() + 1, x.shape().end()});
    CheckOption(x.builder(), !row.is_constant() || row == Product(shape), "shape", shape,
                Text("sizes whose product is ", row, ", for the rows of ", x.shape()));
  }
  shape.insert(shape.begin(), x.dim(0));
  return Reshape(x, shape);
}

struct TransposeOptions {
  SCULL_OPTIONS((Ints, order, {}, "The old axis for each new one; by default the last two swap."));
};

Var TransposeLayer(const Var& x, const TransposeOptions& options) {
  if (!options.order.empty()) return Transpose(x, options.order);
  Ints order = AxisRange(0, x.rank());
  if (CheckOption(x.builder(), x.rank() >= 2, "the input", x.type(), "at least two axes"))
    std::swap(order.end()[-1], order.end()[-2]);
  return Transpose(x, order);
}

struct UnitAxisOptions {
  SCULL_OPTIONS((int64_t, axis, -1, "Where the axis of size 1 is."));
};

auto OnUnitAxis(Var (*function)(const Arg&, int64_t)) {
  return [function](const Var& x, const UnitAxisOptions& options) {
    return function(x, options.axis);
  };
}

// The `size` positions of padding at one end of `axis`.
Var Border(const Var& x, int64_t axis, int64_t size, bool at_end, const PadOptions& options) {
  Builder builder = x.builder();
  const Dim length = x.dim(axis);
  if (options.mode == "reflect") {
    CheckOption(builder, !length.is_constant() || size < length.value(), "padding", size,
                Text("less than ", length, ", the size of the axis that it reflects"));
    return Slice(x, axis, at_end ? length - 2 : Dim(size), size, -1);
  }
  const Var source = options.mode == "edge" ? Slice(x, axis, at_end ? length - 1 : Dim(0), 1)
                                            : builder.Scalar(options.value, x.dtype());
  return BroadcastTo(source, Resized(x, axis, size));
}

// The copies are of each element if `interleaved`, and otherwise of the whole axis.
Var Repeated(const Var& x, int64_t axis, int64_t repeats, bool interleaved) {
  CheckOption(x.builder(), repeats > 0, "repeats", repeats, "1 or more");
  const Shape shape = Resized(x, axis, x.dim(axis) * repeats);
  if (repeats == 1 || !x.builder().status().ok()) return Reshape(x, shape);
  const int copies = *ResolveAxis(axis, x.rank()) + (interleaved ? 1 : 0);
  const Var single = Unsqueeze(x, copies);
  return Reshape(BroadcastTo(single, Resized(single, copies, repeats)), shape);
}

}  // namespace

Var Flatten(const Arg& x, const FlattenOptions& options) {
  const int64_t axis = options.axis + (options.axis < 0 ? x.rank() : 0);
  if (axis < 0 || axis > x.rank()) {
    return x.builder().Fail(Text("cannot flatten ", x.shape(), " from axis ", options.axis));
  }
  Shape shape(x.shape().begin(), x.shape().begin() + axis);
  shape.push_back(Product({x.shape().begin() + axis, x.shape().end()}));
  return Reshape(x, shape);
}

Var BatchExpand(const Arg& x, const Arg& batch) {
  CheckOption(x.builder(), x.dim(0) == 1, "the input", x.type(), "a first size of 1");
  return BroadcastTo(x, Resized(x, 0, batch.dim(0)));
}

Var Pad(const Arg& x, const PadOptions& options) {
  Builder builder = x.builder();
  const Ints axes =
      options.axes.empty() ? AxisRange(std::min(2, x.rank() - 1), x.rank()) : options.axes;
  const size_t count = axes.size();
  const Ints pads = options.padding.ForRank(count);
  const std::string& mode = options.mode;
  CheckOption(builder, mode == "constant" || mode == "reflect" || mode == "edge", "mode", mode,
              "constant, reflect or edge");
  if (!CheckOption(
          builder,
          (pads.size() == count || pads.size() == 2 * count) && std::ranges::min(pads) >= 0,
          "padding", options.padding.values(),
          Text("sizes of 0 or more: one, or one or two for each of the axes ", axes))) {
    return builder.Fail(builder.status());
  }
  Var y = x;
  for (size_t i = 0; i < count; ++i) {
    const int64_t before = pads[i], after = pads[pads.size() - count + i];
    Vars parts = {y};
    if (before > 0) parts.insert(parts.begin(), Border(y, axes[i], before, false, options));
    if (after > 0) parts.push_back(Border(y, axes[i], after, true, options));
    if (parts.size() > 1) y = Concat(parts, {axes[i]});
  }
  return y;
}

Var RepeatInterleave(const Arg& x, const RepeatInterleaveOptions& options) {
  return Repeated(x, options.axis, options.repeats, true);
}

Var Tile(const Arg& x, const TileOptions& options) {
  const int64_t count = std::ssize(options.repeats);
  CheckOption(x.builder(), count > 0 && count <= x.rank(), "repeats", options.repeats,
              Text("1 to ", x.rank(), " numbers"));
  Var y = x;
  for (int64_t i = 0; i < count; ++i) y = Repeated(y, i - count, options.repeats[i], false);
  return y;
}

Var Reverse(const Arg& x, const ReverseOptions& options) {
  Var y = x;
  for (const int64_t axis : options.axes) y = Slice(y, axis, x.dim(axis) - 1, x.dim(axis), -1);
  return y;
}

Var Roll(const Arg& x, const RollOptions& options) {
  Builder builder = x.builder();
  if (!CheckOption(builder, options.shifts.size() == options.axes.size(), "shifts", options.shifts,
                   Text("one for each of the axes ", options.axes))) {
    return builder.Fail(builder.status());
  }
  Var y = x;
  for (size_t i = 0; i < options.axes.size(); ++i) {
    const int64_t axis = options.axes[i];
    const Var length = DimValue(builder, x.dim(axis));
    const Var ahead = length - Remainder(options.shifts[i], length);  // Never negative.
    y = GatherAlong(y, Remainder(PositionsAlong(x, axis) + ahead, length), axis);
  }
  return y;
}

Var Slice(const Arg& x, const SliceOptions& options) {
  CheckOption(x.builder(), options.step > 0, "step", options.step, "1 or more");
  const Dim length = x.dim(options.axis);
  const auto position = [&length](int64_t at) -> Dim {
    if (length.is_constant()) at = std::clamp(at, -length.value(), length.value());
    return at < 0 ? length + at : Dim(at);
  };
  const Dim start = position(options.start);
  const Dim span = (options.end ? position(*options.end) : length) - start;
  const Dim count = (span - 1) / options.step + 1;
  return Slice(x, options.axis, start, count.is_constant() ? Max(count, Dim(0)) : count,
               options.step);
}

void AddShapeLayers(Catalogue& catalogue) {
  catalogue.AddLayer<DataOptions>("data", "The field that `input` names, checked and converted.",
                                  Data);
  catalogue.AddLayer<FlattenOptions>("flatten", "Joins the trailing axes into one.", Flatten);
  catalogue.AddLayer<ReshapeOptions>("reshape", "Gives each row a new shape.", ReshapeRows);
  catalogue.AddLayer("batch_expand",
                     "Repeats the first input's one row for each row of the second.", BatchExpand);
  catalogue.AddLayer<PadOptions>("pad", "Adds borders: a constant, a reflection or the edge.", Pad);
  catalogue.AddLayer<RepeatInterleaveOptions>("repeat_interleave", "Repeats each element in place.",
                                              RepeatInterleave);
  catalogue.AddLayer<TileOptions>("tile", "Repeats whole axes.", Tile);
  catalogue.AddLayer<ReverseOptions>("reverse", "Reverses the order along axes.", Reverse);
  catalogue.AddLayer<RollOptions>("roll", "Shifts along axes, wrapping around.", Roll);
  catalogue.AddLayer<SliceOptions>(
      "slice", "A range of positions along an axis.",
      [](const Var& x, const SliceOptions& options) { return Slice(x, options); });
  catalogue.AddLayer<TransposeOptions>("transpose", "Reorders the axes.", TransposeLayer);
  catalogue.AddLayer<UnitAxisOptions>("squeeze", "Removes an axis of size 1.", OnUnitAxis(Squeeze));
  catalogue.AddLayer<UnitAxisOptions>("unsqueeze", "Adds an axis of size 1.",
                                      OnUnitAxis(Unsqueeze));
}

}  // namespace scull
