// These rules import the ops that cut and join along an axis.
#include <algorithm>
#include <numeric>

#include "scull/io/formats/rules/families.h"
#include "scull/io/formats/rules/operands.h"
#include "scull/operators/tensor/concatenation.h"

namespace scull {
namespace {

RuleResult Joined(const NodeUse& use) {
  Vars parts = use.inputs();
  SCULL_ASSIGN_OR_RETURN(const int axis, ResolveAxis(use.Int("axis", 1), parts[0].rank()));
  const auto has_other_rank = [&](const Var& part) { return part.rank() != parts[0].rank(); };
  for (int other = 0; other < parts[0].rank() && std::ranges::none_of(parts, has_other_rank);
       ++other) {
    if (other == axis) continue;
    Dim size = parts[0].dim(other);
    for (const Var& part : parts) size = use.Freed(size, part.dim(other));
    for (Var& part : parts) part = use.Fitted(part, other, size);
  }
  return Vars{Concat(parts, {axis})};
}

RuleResult Cut(const NodeUse& use) {
  const Var x = use.x();
  SCULL_ASSIGN_OR_RETURN(const int axis, ResolveAxis(use.Int("axis"), x.rank()));
  const auto count = static_cast<int64_t>(use.output_count());
  Shape sizes = ToShape(use.IntList("split"));
  if (use.x(1)) {
    SCULL_ASSIGN_OR_RETURN(sizes, use.Sizes(1));
  }
  if (sizes.empty()) {
    sizes.assign(count, (x.dim(axis) + count - 1) / count);
    sizes.back() = x.dim(axis) - sizes[0] * (count - 1);
  }
  const Dim rest = x.dim(axis) - std::accumulate(sizes.begin(), sizes.end(), Dim(0));
  if (std::ssize(sizes) != count || use.Int("num_outputs", count) != count ||
      (rest.is_constant() && rest != 0))
    return InvalidArgument("it cannot cut ", x.dim(axis), " into ", sizes, " for ", count,
                           " outputs");
  if (IsConstant(sizes) && rest == 0 && std::ranges::min(ToInts(sizes)) > 0)
    return Split(x, {.axis = axis, .sizes = ToInts(sizes)});
  Vars parts;
  Dim start = 0;
  for (const Dim& size : sizes) {
    parts.push_back(Slice(x, axis, start, size));
    start = start + size;
  }
  return parts;
}

// A start or an end as a position within [lowest, highest]. Where a symbolic one would need
// clamping, the run is refused instead; that keeps x[:n] of size n.
Dim Position(const Dim& given, const Dim& length, int64_t lowest, const Dim& highest) {
  if (!given.is_constant())
    return !IsNonNegative(given) && IsNonNegative(0 - given) ? given + length : given;
  if (given.value() >= kEndless && !length.is_constant()) return highest;
  if (given.value() <= -kEndless && !length.is_constant()) return lowest;
  const Dim at = given.value() < 0 ? given + length : given;
  if (length.is_constant()) return Min(Max(at, lowest), highest);
  if (std::abs(given.value()) <= 1) return at;
  return given.value() < 0 ? Max(at, lowest) : Min(at, highest);
}

RuleResult Sliced(const NodeUse& use) {
  Shape starts = ToShape(use.IntList("starts")), ends = ToShape(use.IntList("ends"));
  if (use.opset() >= 10) {
    SCULL_ASSIGN_OR_RETURN(starts, use.Sizes(1));
    SCULL_ASSIGN_OR_RETURN(ends, use.Sizes(2));
  }
  SCULL_ASSIGN_OR_RETURN(Ints axes, use.IntsFrom(3, "axes"));
  SCULL_ASSIGN_OR_RETURN(Ints steps, use.IntsFrom(4, ""));
  if (axes.empty()) axes = AxisRange(0, std::ssize(starts));
  if (steps.empty()) steps.assign(starts.size(), 1);
  if (ends.size() != starts.size() || axes.size() != starts.size() || steps.size() != starts.size())
    return InvalidArgument("its starts, ends, axes and steps differ in length");
  Var x = use.x();
  for (size_t i = 0; i < starts.size(); ++i) {
    const int64_t step = std::clamp(steps[i], -kEndless, kEndless);
    if (step == 0) return InvalidArgument("a step is 0");
    const Dim length = x.dim(axes[i]), highest = step > 0 ? length : length - 1;
    const Dim start = Position(starts[i], length, 0, highest);
    const Dim end = Position(use.Freed(ends[i], length), length, step > 0 ? 0 : -1, highest);
    // A Dim's division rounds down, so this rounds (end - start) / step up.
    Dim count = 0 - (start - end) / step;
    if (count.is_constant()) count = length == 0 ? 0 : Max(count, 0);
    if (count != length || step != 1 || start != 0) x = Slice(x, axes[i], start, count, step);
  }
  return Vars{x};
}

}  // namespace

Rules SlicingRules() {
  return {
      {"Concat", 1, kAnyInputs, "axis", Joined},
      {"Split", 1, 2, "axis split num_outputs", Cut},
      {"Slice", 1, 5, "starts ends axes", Sliced},
  };
}

}  // namespace scull
