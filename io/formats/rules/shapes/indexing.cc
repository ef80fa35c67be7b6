// These rules import the ops that read or write elements at indices.
#include "scull/operators/tensor/indexing.h"

#include <algorithm>
#include <utility>

#include "scull/framework/primitives/scalar.h"
#include "scull/io/formats/rules/families.h"
#include "scull/io/formats/rules/operands.h"
#include "scull/operators/tensor/layer_inputs.h"

namespace scull {
namespace {

// Whether the node lists, in order, every element of a flat tensor of the file's batch. That is how
// PyTorch writes a change of strides.
bool ListsFileBatch(const NodeUse& use) {
  const Var x = use.x();
  if (x.rank() != 1 || x.dim(0).is_constant() || use.x(1).rank() == 0 ||
      use.AtFileBatch(x.dim(0)) != Product(use.x(1).shape())) {
    return false;
  }
  const std::optional<Tensor> index = use.IfConstant(use.x(1));
  for (int64_t i = 0; index && i < index->size(); ++i) {
    if (index->At(i) != static_cast<double>(i)) return false;
  }
  return index && index->size() > 1;
}

RuleResult GatherSlices(const NodeUse& use) {
  const Var x = use.x(), index = use.x(1);
  SCULL_ASSIGN_OR_RETURN(const int axis, ResolveAxis(use.Int("axis"), x.rank()));
  if (ListsFileBatch(use)) return Vars{Reshape(x, Resized(index, 0, -1))};
  const bool single = index.rank() <= 1 && Product(index.shape()) == 1 && IsInteger(index.dtype());
  if (const auto fixed = single ? use.IfConstant(index) : std::nullopt) {
    const auto at = CastScalar<int64_t>(fixed->At(0));
    // One of two or three slices is often the query, key or value of one projection, and those
    // share an op. Integers are left alone, since they may be arithmetic on shapes.
    const Dim length = x.dim(axis);
    if (IsFloat(x.dtype()) && x.rank() > 2 && index.rank() == 0 && (length == 2 || length == 3) &&
        at >= 0 && at < length.value())
      return Vars{use.Unstacked(x, axis)[at]};
    const Var slice = Slice(x, axis, at < 0 ? x.dim(axis) + at : Dim(at), 1);
    return Vars{index.rank() == 0 ? Squeeze(slice, axis) : slice};
  }
  return Vars{Gather(x, WrappedIndex(index, x.dim(axis)), {axis})};
}

RuleResult GatherEach(const NodeUse& use) {
  const int64_t axis = use.Int("axis");
  return Vars{GatherElements(use.x(), WrappedIndex(use.x(1), use.x().dim(axis)), {axis})};
}

// The last axis of `tuples` holds positions along the axes of x from `first` on. Gives their
// row-major positions among those axes.
Var FlatPositions(const Var& x, const Var& tuples, int first) {
  Var flat = BroadcastTo(x.builder().Scalar(0, DType::kInt64), Resized(tuples, -1, 1));
  for (int64_t i = 0; i < tuples.dim(-1).value(); ++i) {
    const Dim length = x.dim(first + i);
    const Var index = CheckedIndex(WrappedIndex(Slice(tuples, -1, i, 1), length), length, "index");
    flat = flat * DimValue(x.builder(), length) + index;
  }
  return flat;
}

// How many axes of x each tuple of indices addresses.
absl::StatusOr<int> TupleLength(const Var& x, const Var& tuples, int64_t batch_axes) {
  if (batch_axes < 0 || batch_axes >= std::min(x.rank(), tuples.rank())) {
    return InvalidArgument("the data ", x.shape(), " and the indices ", tuples.shape(),
                           " need more than ", batch_axes, " axes");
  }
  const Dim length = tuples.dim(-1);
  if (!length.is_constant()) return Unsupported("a last axis of indices of size ", length);
  if (length.value() <= x.rank() - batch_axes) return static_cast<int>(length.value());
  return InvalidArgument("the indices ", tuples.shape(), " address more axes than ", x.shape());
}

RuleResult GatherByTuples(const NodeUse& use) {
  const Var x = use.x(), given = use.x(1);
  SCULL_ASSIGN_OR_RETURN(const int length, TupleLength(x, given, use.Int("batch_dims")));
  const auto batch_axes = static_cast<int>(use.Int("batch_dims"));
  const Shape batch = Part(x.shape(), 0, batch_axes),
              picks = Part(given.shape(), batch_axes, given.rank() - 1);
  const Shape slice = Part(x.shape(), batch_axes + length, x.rank());
  const Var tuples = InShape(given, Chained(Chained(batch, picks), {length}), "the indices");
  const Var index =
      Reshape(FlatPositions(x, tuples, batch_axes), {Product(batch), Product(picks), 1});
  const Var table = Reshape(
      x,
      {Product(batch), Product(Part(x.shape(), batch_axes, batch_axes + length)), Product(slice)});
  return Vars{Reshape(GatherAlong(table, index, 1), Chained(Chained(batch, picks), slice))};
}

// For reductions that no kernel scatters by. Sorting brings the updates of one place together, and
// doubling steps combine each run into its last element, which is the one that Scatter keeps.
absl::StatusOr<Var> ScatterCombined(const Var& x, const Var& index, const Var& updates, int axis,
                                    Var (*combine)(const Operand&, const Operand&)) {
  const Dim count = index.dim(axis);
  if (!count.is_constant()) return Unsupported("this reduction over ", count, " updates");
  const Var order = ArgSort(index, axis);
  const Var places = GatherAlong(index, order, axis);
  Var values = GatherAlong(updates, order, axis);
  for (uint64_t reach = 1; std::cmp_less(reach, count.value()); reach *= 2) {
    const Var earlier = PositionsAlong(index, axis) - reach;
    const Var same_place = Equal(GatherAlong(places, earlier, axis), places);
    const Var combined = combine(values, GatherAlong(values, earlier, axis));
    values = Where(same_place & (earlier >= 0), combined, values);
  }
  return Scatter(x, places, combine(GatherElements(x, places, {axis}), values), {axis});
}

absl::StatusOr<Var> Scattered(const NodeUse& use, const Var& x, const Var& index,
                              const Var& updates, int axis) {
  const std::string reduction = use.String("reduction", "none");
  if (reduction == "mul") return ScatterCombined(x, index, updates, axis, operator*);
  if (reduction == "max") return ScatterCombined(x, index, updates, axis, Maximum);
  if (reduction == "min") return ScatterCombined(x, index, updates, axis, Minimum);
  if (reduction != "none" && reduction != "add") return Unsupported("reduction '", reduction, "'");
  return Scatter(x, index, updates, {axis, reduction});
}

RuleResult ScatterEach(const NodeUse& use) {
  SCULL_ASSIGN_OR_RETURN(const int axis, ResolveAxis(use.Int("axis"), use.x().rank()));
  const Var index = WrappedIndex(use.x(1), use.x().dim(axis));
  const Var updates = InShape(use.x(2), index.shape(), "the updates");
  SCULL_ASSIGN_OR_RETURN(const Var y, Scattered(use, use.x(), index, updates, axis));
  return Vars{y};
}

RuleResult ScatterByTuples(const NodeUse& use) {
  const Var x = use.x(), tuples = use.x(1);
  SCULL_ASSIGN_OR_RETURN(const int length, TupleLength(x, tuples, 0));
  const Shape picks = Part(tuples.shape(), 0, tuples.rank() - 1),
              slice = Part(x.shape(), length, x.rank());
  const Shape rows = {Product(picks), Product(slice)};
  const Var updates = Reshape(InShape(use.x(2), Chained(picks, slice), "the updates"), rows);
  const Var index = BroadcastTo(Reshape(FlatPositions(x, tuples, 0), {rows[0], 1}), rows);
  const Var table = Reshape(x, {Product(Part(x.shape(), 0, length)), rows[1]});
  SCULL_ASSIGN_OR_RETURN(const Var y, Scattered(use, table, index, updates, 0));
  return Vars{Reshape(y, x.shape())};
}

RuleResult WriteToCache(const NodeUse& use) {
  const Var cache = use.x();
  SCULL_ASSIGN_OR_RETURN(const int axis, ResolveAxis(use.Int("axis", -2), cache.rank()));
  if (axis == 0) return InvalidArgument("the axis cannot be 0, which is the batch");
  const Var update = InShape(use.x(1), Resized(cache, axis, use.x(1).dim(axis)), "the update");
  Var index = PositionsAlong(update, axis);
  if (use.x(2))
    index =
        index + WithTrailingAxes(InShape(use.x(2), {cache.dim(0)}, "the indices"), cache.rank());
  const std::string mode = use.String("mode", "linear");
  if (mode != "linear" && mode != "circular") return Unsupported("mode '", mode, "'");
  if (mode == "circular") index = Remainder(index, DimValue(use.builder(), cache.dim(axis)));
  return Vars{Scatter(cache, BroadcastTo(index, update.shape()), update, {axis})};
}

RuleResult OneHotOf(const NodeUse& use) {
  SCULL_ASSIGN_OR_RETURN(const int axis, ResolveAxis(use.Int("axis", -1), use.x().rank() + 1));
  Dim depth;
  if (IsFloat(use.x(1).dtype())) {
    SCULL_ASSIGN_OR_RETURN(const Tensor given, use.Known(1));
    depth = given.size() == 1 ? CastScalar<int64_t>(given.At(0)) : -1;
  } else {
    SCULL_ASSIGN_OR_RETURN(depth, KnownSize(use, 1));
  }
  const Var whole = Cast(use.x(), DType::kInt64);
  const Var index = Unsqueeze(use.opset() < 11 ? whole : WrappedIndex(whole, depth), axis);
  const Var hit = Equal(index, Iota(use.builder(), OnlyAlong(index, axis, depth), axis));
  const Var values = InShape(use.x(2), {2}, "the values");
  const Var off = Slice(values, 0, 0, 1);
  return Vars{Where(hit, Slice(values, 0, 1, 1), off)};
}

RuleResult TopKOf(const NodeUse& use) {
  const int64_t axis = use.Int("axis", -1);
  if (!use.x(1) && !use.has("k")) return InvalidArgument("k is not given");
  Dim count = use.Int("k");
  if (use.x(1)) {
    SCULL_ASSIGN_OR_RETURN(count, KnownSize(use, 1));
  }
  const Var indices = Slice(ArgSort(use.x(), axis, use.Flag("largest", true)), axis, 0, count);
  return Vars{GatherAlong(use.x(), indices, axis), indices};
}

RuleResult ReverseSequence(const NodeUse& use) {
  const int64_t batch_axis = use.Int("batch_axis", 1), time_axis = use.Int("time_axis");
  if (std::min(batch_axis, time_axis) != 0 || std::max(batch_axis, time_axis) != 1)
    return InvalidArgument("batch_axis and time_axis must be 0 and 1, in either order");
  const Var x = use.x();
  const Dim rows = x.dim(batch_axis);
  const Var given = InShape(use.x(1), {rows}, "sequence_lens");
  const Var lengths =
      Reshape(CheckedIndex(given, x.dim(time_axis) + 1, "length"), OnlyAlong(x, batch_axis, rows));
  const Var time = PositionsAlong(x, time_axis);
  const Var mirrored = lengths - 1 - time;
  return Vars{GatherAlong(x, Where(mirrored >= 0, mirrored, time), time_axis)};
}

}  // namespace

Rules IndexingRules() {
  return {
      {"Gather", 2, 2, "axis", GatherSlices},
      {"GatherElements", 2, 2, "axis", GatherEach},
      {"GatherND", 2, 2, "batch_dims", GatherByTuples},
      {"Scatter", 3, 3, "axis", ScatterEach},
      {"ScatterElements", 3, 3, "axis reduction", ScatterEach},
      {"ScatterND", 3, 3, "reduction", ScatterByTuples},
      {"TensorScatter", 2, 3, "axis mode", WriteToCache},
      {"OneHot", 3, 3, "axis", OneHotOf},
      {"TopK", 1, 2, "axis k largest sorted", TopKOf},
      {"ReverseSequence", 2, 2, "batch_axis time_axis", ReverseSequence},
  };
}

}  // namespace scull
