// Fake quantisation rounds floats to the levels that integer inference will use, so that training
// can adapt to the rounding.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "scull/operators/options.h"

namespace scull {

struct FakeQuantOptions {
  SCULL_OPTIONS((int64_t, bits, 8, "The width of the integers, from 2 to 16."),
                (bool, symmetric, false, "Centre the levels on 0, instead of fitting the range."),
                (std::optional<int64_t>, axis, {},
                 "Give each position on this axis its own range."),
                (std::vector<double>, min, {}, "A fixed range's start: one, or one a channel."),
                (std::vector<double>, max, {}, "A fixed range's end: one, or one a channel."),
                (double, momentum, 0.01, "A batch's share in a range that is not fixed."));
};
// Rounds x to the nearest of 2^bits levels, one of which is 0, with the scale and zero point of
// PyTorch's observers. The gradient passes straight through, except where x is out of range.
//
// Without a fixed range, training keeps averages of each batch's extremes in "name.min" and
// "name.max", and CloneForTest's result reads those. Until they hold a range, x passes unchanged.
Var FakeQuant(const std::string& name, const Arg& x, const FakeQuantOptions& options = {});

}  // namespace scull
