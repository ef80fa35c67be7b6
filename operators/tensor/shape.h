// These layers rearrange, repeat or pad elements, and do no arithmetic on them.
#pragma once

#include <optional>
#include <string>

#include "scull/operators/options.h"

namespace scull {

struct FlattenOptions {
  SCULL_OPTIONS((int64_t, axis, 1, "The first of the axes that become one."));
};
Var Flatten(const Arg& x, const FlattenOptions& options = {});

// Repeats x, whose first size is 1, once for each row of `batch`.
Var BatchExpand(const Arg& x, const Arg& batch);

struct PadOptions {
  SCULL_OPTIONS((Sizes, padding, {},
                 "On both sides, or the beginnings and then the ends. Required."),
                (Ints, axes, {}, "By default those after the first two, or else the last."),
                (std::string, mode, "constant", "Or reflect, or edge."),
                (double, value, 0, "What constant padding holds."));
};
Var Pad(const Arg& x, const PadOptions& options);

struct RepeatInterleaveOptions {
  SCULL_OPTIONS((int64_t, repeats, 0, "How often each element appears. Required."),
                (int64_t, axis, 1, "The axis that grows."));
};
// [a, b] becomes [a, a, b, b].
Var RepeatInterleave(const Arg& x, const RepeatInterleaveOptions& options);

struct TileOptions {
  SCULL_OPTIONS((Ints, repeats, {}, "The number of copies along each of the last axes. Required."));
};
// [a, b] becomes [a, b, a, b].
Var Tile(const Arg& x, const TileOptions& options);

struct ReverseOptions {
  SCULL_OPTIONS((Ints, axes, {-1}, "The axes to reverse."));
};
Var Reverse(const Arg& x, const ReverseOptions& options = {});

struct RollOptions {
  SCULL_OPTIONS((Ints, shifts, {}, "How far to move towards the end of each axis. Required."),
                (Ints, axes, {-1}, "The axes to move along."));
};
// What leaves at one end comes back at the other.
Var Roll(const Arg& x, const RollOptions& options);

struct SliceOptions {
  SCULL_OPTIONS((int64_t, axis, 1, "The axis to cut."),
                (int64_t, start, 0, "The first position; negative from the end."),
                (std::optional<int64_t>, end, {}, "The position to stop before; by default none."),
                (int64_t, step, 1, "The distance between positions."));
};
// Python's x[start:end:step]. On an axis of symbolic size, a run in which the range leaves the axis
// is refused; that is what gives x[1:] and x[:-1] the same shape.
Var Slice(const Arg& x, const SliceOptions& options);

}  // namespace scull
