#include "scull/operators/tensor/indexing.h"

#include "scull/framework/primitives.h"
#include "scull/operators/families.h"
#include "scull/operators/tensor/concatenation.h"
#include "scull/operators/tensor/layer_inputs.h"

namespace scull {
namespace {

// The axes of x other than `axis` on which `index` has another size. It may only be smaller.
Ints AxesOfOtherSize(const Var& x, const Var& index, int64_t axis) {
  bool fits = index.rank() == x.rank();
  Ints axes;
  for (int i = 0; fits && i < x.rank(); ++i) {
    const Dim spare = x.dim(i) - index.dim(i);
    if (i == axis || i - x.rank() == axis || spare == 0) continue;
    fits = !spare.is_constant() || spare.value() > 0;
    axes.push_back(i);
  }
  CheckOption(x.builder(), fits, "the index's shape", index.shape(),
              Text("the rank of ", x.shape(), ", and no larger sizes off axis ", axis));
  return axes;
}

// For each of `length` places along `axis`, the last position in `index` that names it, or -1.
Var LastWriters(const Var& index, int64_t axis, const Dim& length) {
  const Var order = ArgSort(index, axis);
  const Var sorted = GatherAlong(index, order, axis);
  const Var from_one = sorted + 1;  // Past the end a gather reads 0, which must match no index.
  const Var following = GatherAlong(from_one, PositionsAlong(index, axis) + 1, axis);
  const Var repeats = Equal(from_one, following);
  return ScatterAlong(Where(repeats, 0, order + 1), sorted, axis, length) - 1;
}

}  // namespace

Var CheckedIndex(const Arg& index, const Dim& limit, const std::string& what,
                 std::optional<int64_t> ignored) {
  const Var whole = Cast(index, DType::kInt64);
  const Var end = DimValue(index.builder(), limit);
  Var ok = whole >= 0;
  ok = ok & (whole < end);
  if (ignored) ok = ok | Equal(whole, *ignored);
  if (IsFloat(index.dtype())) ok = ok & Equal(Floor(index), index);
  return Checked(whole, ok, what + " {0} is not a whole number in the range [0, {1})",
                 {index, end});
}

Var Gather(const Arg& x, const Arg& index, const GatherOptions& options) {
  const absl::StatusOr<int> axis = ResolveAxis(options.axis, x.rank());
  if (!axis.ok()) return x.builder().Fail(axis.status());
  Shape along(x.rank(), 1);
  along[*axis] = Product(index.shape());
  const Var list = Reshape(CheckedIndex(index, x.dim(*axis), "index"), along);
  Shape shape = x.shape();
  shape.insert(shape.erase(shape.begin() + *axis), index.shape().begin(), index.shape().end());
  return Reshape(GatherAlong(x, list, *axis), shape);
}

Var GatherElements(const Arg& x, const Arg& index, const GatherOptions& options) {
  Var covered = x;
  for (const int64_t axis : AxesOfOtherSize(x, index, options.axis))
    covered = Slice(covered, axis, 0, index.dim(axis));
  return GatherAlong(covered, CheckedIndex(index, x.dim(options.axis), "index"), options.axis);
}

Var Scatter(const Arg& x, const Arg& index, const Arg& updates, const ScatterOptions& options) {
  Builder builder = x.builder();
  const int64_t axis = options.axis;
  CheckOption(builder, updates.shape() == index.shape(), "the updates' shape", updates.shape(),
              Text("the index's, ", index.shape()));
  Var places = CheckedIndex(index, x.dim(axis), "index"), values = updates;
  for (const int64_t other : AxesOfOtherSize(x, index, axis)) {
    const auto extended = [&](const Var& part, double fill) {
      const Shape rest = Resized(part, other, x.dim(other) - index.dim(other));
      return Concat({part, BroadcastTo(builder.Scalar(fill, part.dtype()), rest)}, {other});
    };
    places = extended(places, -1);
    values = extended(values, 0);
  }
  if (options.reduction == "add") return x + ScatterAlong(values, places, axis, x.dim(axis));
  CheckOption(builder, options.reduction == "none", "reduction", options.reduction, "none or add");
  const Var writers = LastWriters(places, axis, x.dim(axis));
  const Var written = GatherAlong(values, writers, axis);
  return Where(writers >= 0, written, x);
}

Var OneHot(const Arg& index, const OneHotOptions& options) {
  CheckOption(index.builder(), options.classes > 0, "classes", options.classes, "1 or more");
  const Var column = Unsqueeze(CheckedIndex(index, options.classes, "class"), -1);
  return Cast(Equal(column, Iota(index.builder(), {options.classes}, 0)), options.dtype);
}

TopKResult TopK(const Arg& x, const TopKOptions& options) {
  const Dim length = x.dim(options.axis);
  CheckOption(x.builder(), options.k > 0 && (!length.is_constant() || options.k <= length.value()),
              "k", options.k, Text("1 to ", length));
  const Var indices = Slice(ArgSort(x, options.axis, options.largest), options.axis, 0, options.k);
  return {GatherAlong(x, indices, options.axis), indices};
}

void AddIndexing(Catalogue& catalogue) {
  catalogue.AddLayer<GatherOptions>("gather",
                                    "The slices of the first input that the second lists.", Gather);
  catalogue.AddLayer<GatherOptions>("gather_elements",
                                    "One element of the first input for each index in the second.",
                                    GatherElements);
  catalogue.AddLayer<ScatterOptions>(
      "scatter", "The first input, with the third written at the second's indices.", Scatter);
  catalogue.AddLayer<OneHotOptions>("one_hot", "A row with a single 1 for each index.", OneHot);
  catalogue.AddLayer<TopKOptions>("top_k",
                                  "The k largest values; its second output is their positions.",
                                  [](const Var& x, const TopKOptions& options) -> Vars {
                                    const TopKResult top = TopK(x, options);
                                    return {top.values, top.indices};
                                  });
}

}  // namespace scull
