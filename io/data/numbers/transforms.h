// The transforms that a model applies to its numbers. Each starts from u = (x - offset) / scale,
// and each rises with x:
//
//   log          sign(u) * ln(1 + |u|), which is a logarithm far from the offset
//   standardise  u
//   soft_clip    scale * u up to |u| = 1, and then scale * sign(u) * (2 - 1 / |u|)
//
// A value has each at most once, in that order, so a few ops serve any number of columns.
#pragma once

#include <vector>

#include "scull/framework/var.h"
#include "scull/io/data/columns/column.h"

namespace scull {

inline constexpr char kLogTransform[] = "log";
inline constexpr char kStandardiseTransform[] = "standardise";
inline constexpr char kSoftClipTransform[] = "soft_clip";

// Refuses an unknown name, another order, and a scale that is not above 0.
absl::Status CheckTransforms(const std::vector<Transform>& transforms);

double Transformed(double x, const std::vector<Transform>& transforms);
// The last axis of `x` has a place for each of `values`. With one value, `x` may have any shape.
Var Transformed(const Var& x, const std::vector<const NumberValue*>& values);
// The inverse for values that are only standardised, as labels are. It adds their origins too, and
// is float64 if they have any.
Var Unstandardised(const Var& x, const std::vector<const NumberValue*>& values);

}  // namespace scull
