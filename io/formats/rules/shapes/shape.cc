// These rules import the ops that read a shape, or give the same elements another shape.
#include <algorithm>
#include <cmath>
#include <numeric>

#include "scull/framework/primitives/scalar.h"
#include "scull/io/formats/rules/families.h"
#include "scull/io/formats/rules/operands.h"
#include "scull/operators/tensor/concatenation.h"

namespace scull {
namespace {

RuleResult ShapeOf(const NodeUse& use) {
  const int64_t rank = use.x().rank();
  const auto bound = [&](int64_t at) {
    return std::clamp<int64_t>(at < 0 ? at + rank : at, 0, rank);
  };
  Vars sizes;
  for (int64_t axis = bound(use.Int("start")); axis < bound(use.Int("end", rank)); ++axis)
    sizes.push_back(Reshape(DimValue(use.builder(), use.x().dim(axis)), {1}));
  return Vars{sizes.empty() ? Iota(use.builder(), {0}, 0) : Concat(sizes, {0})};
}

// Guesses which axis of `target`, a shape written for the file's batch size, holds the batch of
// `source`; -1 if there is nothing to guess. CheckBatchIsFree (traits/free_batch.h) tests the
// guess.
int BatchAxisOf(const NodeUse& use, const Shape& source, const Shape& target) {
  // A size at the file's batch, with an arbitrary value for any other symbol.
  const auto number = [&](const Dim& size) {
    SymbolValues others;
    for (const std::string& symbol : use.AtFileBatch(size).Symbols()) others[symbol] = 64;
    return static_cast<double>(use.AtFileBatch(size).Substitute(others).value());
  };
  const auto is_freed = [&](const Dim& size) { return use.AtFileBatch(size) != size; };
  const int64_t from = std::ranges::find_if(source, is_freed) - source.begin();
  if (from == std::ssize(source) || std::ranges::any_of(target, is_freed)) return -1;
  double rows = 1;
  for (const std::string& symbol : source[from].Symbols()) {
    if (is_freed(symbol.c_str())) rows = number(symbol.c_str());
  }
  // An axis spans the products of the sizes up to it, without and with its own. A reshape keeps the
  // order of the elements, so the batch is in an axis of the target whose span meets its own.
  const double begin = number(Product(Part(source, 0, from))), end = begin * number(source[from]);
  const double inferred = -number(Product(source)) / number(Product(target));
  int best = -1, best_score = 0;
  double before = 1;
  for (int axis = 0; axis < std::ssize(target); ++axis) {
    const bool is_open = target[axis] == -1;
    const double size = is_open ? inferred : number(target[axis]), after = before * size;
    const bool touches = before <= end && after >= begin && std::fmod(size, rows) == 0;
    const int score = [&] {
      if (size == rows && before >= begin && after <= end) return 5;  // It is just the batch.
      if (size > 1 && before == begin && after == end) return 4;      // It is the source's axis.
      if (is_open) return 3;
      if (!touches) return 0;
      // The last axis is most likely the features, and the batch most likely leads a merged axis.
      return before == begin && axis + 1 < std::ssize(target) ? 2 : 1;
    }();
    if (score > best_score) {
      best = axis;
      best_score = score;
    }
    before = after;
  }
  return best;
}

RuleResult Reshaped(const NodeUse& use) {
  const Var x = use.x();
  Shape target = ToShape(use.IntList("shape"));
  if (!use.has("shape")) {
    SCULL_ASSIGN_OR_RETURN(target, use.Sizes(1));
  }
  for (int axis = 0; axis < std::ssize(target); ++axis) {
    if (target[axis] == 0 && !use.Flag("allowzero")) target[axis] = x.dim(axis);
  }
  if (const int axis = BatchAxisOf(use, x.shape(), target); axis >= 0 && target[axis] != -1) {
    // The open size is worked out for the file's batch, and the batch then takes what is left.
    const Dim open = use.AtFileBatch(Product(x.shape())) / (0 - Product(target));
    if (std::ranges::count(target, Dim(-1)) == 0 &&
        use.AtFileBatch(Product(x.shape())) != Product(target) &&
        (use.AtFileBatch(Product(x.shape())) - Product(target)).is_constant()) {
      return InvalidArgument("cannot reshape ", x.shape(), " to ", target);
    }
    std::ranges::replace(target, Dim(-1), open);
    target[axis] = -1;
  }
  return Vars{Reshape(x, target)};
}

RuleResult Flattened(const NodeUse& use) {
  const Shape& shape = use.x().shape();
  const int64_t rank = std::ssize(shape), given = use.Int("axis", 1),
                axis = given < 0 ? given + rank : given;
  if (axis < 0 || axis > rank) return InvalidArgument("axis is ", given, " for the shape ", shape);
  return Vars{Reshape(use.x(), {Product(Part(shape, 0, axis)), Product(Part(shape, axis, rank))})};
}

absl::StatusOr<std::vector<bool>> Marked(const Ints& axes, size_t rank) {
  std::vector<bool> marked(rank);
  for (const int64_t axis : axes) {
    SCULL_ASSIGN_OR_RETURN(const int index, ResolveAxis(axis, rank));
    if (marked[index]) return InvalidArgument("the axes ", axes, " list one twice");
    marked[index] = true;
  }
  return marked;
}

RuleResult Squeezed(const NodeUse& use) {
  Var x = use.x();
  SCULL_ASSIGN_OR_RETURN(const Ints axes, use.IntsFrom(1, "axes"));
  SCULL_ASSIGN_OR_RETURN(const std::vector<bool> marked, Marked(axes, x.rank()));
  Shape shape;
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (marked[axis] && x.dim(axis).is_constant() && x.dim(axis) != 1)
      return InvalidArgument("the size of ", x.shape(), " on axis ", axis, " is not 1");
    if (axes.empty() && !x.dim(axis).is_constant()) x = use.AssumingNotOne(x, axis);
    if (axes.empty() ? x.dim(axis) != 1 : !marked[axis]) shape.push_back(x.dim(axis));
  }
  return Vars{Reshape(x, shape)};
}

RuleResult Unsqueezed(const NodeUse& use) {
  SCULL_ASSIGN_OR_RETURN(const Ints axes, use.IntsFrom(1, "axes"));
  SCULL_ASSIGN_OR_RETURN(const std::vector<bool> marked,
                         Marked(axes, use.x().rank() + axes.size()));
  Shape shape;
  auto size = use.x().shape().begin();
  for (const bool is_new : marked) shape.push_back(is_new ? 1 : *size++);
  return Vars{Reshape(use.x(), shape)};
}

RuleResult Transposed(const NodeUse& use) {
  Ints reversed(use.x().rank());
  std::iota(reversed.rbegin(), reversed.rend(), 0);
  return Vars{Transpose(use.x(), use.IntList("perm", reversed))};
}

RuleResult Expanded(const NodeUse& use) {
  SCULL_ASSIGN_OR_RETURN(const Shape sizes, use.Sizes(1));
  const Vars both = use.Matched({use.x(), BroadcastTo(use.builder().Scalar(0), sizes)});
  SCULL_ASSIGN_OR_RETURN(const Shape shape, BroadcastShapes(both[0].shape(), both[1].shape()));
  return Vars{BroadcastTo(both[0], shape)};
}

RuleResult Tiled(const NodeUse& use) {
  SCULL_ASSIGN_OR_RETURN(const Shape repeats, use.Sizes(1));
  Var x = use.x();
  if (std::ssize(repeats) != x.rank())
    return InvalidArgument("it repeats ", x.shape(), " by ", repeats);
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (repeats[axis] == 1) continue;
    Shape spread = x.shape(), joined = x.shape();
    spread.insert(spread.begin() + axis, repeats[axis]);
    joined[axis] = joined[axis] * repeats[axis];
    x = Reshape(BroadcastTo(Unsqueeze(x, axis), spread), joined);
  }
  return Vars{x};
}

RuleResult Filled(const NodeUse& use) {
  SCULL_ASSIGN_OR_RETURN(const Shape shape, use.Sizes(0));
  const Var value = use.builder().Constant(use.Get("value", Tensor::Scalar(0.0F)));
  return Vars{BroadcastTo(Reshape(value, {}), shape)};
}

absl::StatusOr<Dim> RangeLength(const NodeUse& use) {
  const auto start = use.Sizes(0), limit = use.Sizes(1), delta = use.Sizes(2);
  if (start.ok() && limit.ok() && delta.ok() && delta->front().is_constant()) {
    const Dim step = delta->front();
    const Dim count = 0 - (start->front() - limit->front()) / step;
    if (step == 1) return count.is_constant() ? Max(count, 0) : count;
    return Max(count, 0);
  }
  double values[3];
  for (int i = 0; i < 3; ++i) {
    SCULL_ASSIGN_OR_RETURN(const Tensor value, use.Known(i));
    values[i] = value.At(0);
  }
  return CastScalar<int64_t>(std::max(0.0, std::ceil((values[1] - values[0]) / values[2])));
}

RuleResult Ranged(const NodeUse& use) {
  for (const Var& x : use.inputs()) {
    if (Product(x.shape()) != 1) return InvalidArgument("it takes scalars, not ", x.type());
  }
  SCULL_ASSIGN_OR_RETURN(const Dim count, RangeLength(use));
  const Var steps = Cast(Iota(use.builder(), {count}, 0), use.x().dtype());
  return Vars{Reshape(use.x(0), {}) + steps * Reshape(use.x(2), {})};
}

}  // namespace

Rules ShapeRules() {
  return {
      {"Identity", 1, 1, "", [](const NodeUse& use) -> RuleResult { return use.inputs(); }},
      {"Shape", 1, 1, "start end", ShapeOf},
      {"Size", 1, 1, "",
       [](const NodeUse& use) -> RuleResult {
         return Vars{DimValue(use.builder(), Product(use.x().shape()))};
       }},
      {"Reshape", 1, 2, "allowzero shape consumed_inputs", Reshaped},
      {"Flatten", 1, 1, "axis", Flattened},
      {"Squeeze", 1, 2, "axes", Squeezed},
      {"Unsqueeze", 1, 2, "axes", Unsqueezed},
      {"Transpose", 1, 1, "perm", Transposed},
      {"Expand", 2, 2, "", Expanded},
      {"Tile", 2, 2, "", Tiled},
      {"ConstantOfShape", 1, 1, "value", Filled},
      {"Range", 3, 3, "", Ranged},
      // The Caffe reader writes this for propagate_down.
      {"scull.StopGradient", 1, 1, "", UnaryRule<StopGradient>},
  };
}

}  // namespace scull
