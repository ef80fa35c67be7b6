// Pooling over [batch, channels, spatial...].
#pragma once

#include <string>

#include "scull/operators/options.h"

namespace scull {

struct PoolOptions {
  SCULL_OPTIONS((Sizes, kernel, {}, "The window's size. Required."),
                (Sizes, stride, {}, "The step between windows; by default the kernel."),
                (Sizes, padding, 0, "On both sides, or the beginnings and then the ends."),
                (std::string, pad_mode, "explicit", "Or same, same_upper, same_lower, as in ONNX."),
                (Sizes, dilation, 1, "The step between taps."),
                (bool, ceil_mode, false, "Keep a last window that overhangs the end."),
                (bool, count_padding, true, "Whether padding counts in an average's divisor."));
};
// Among equal values the first gets the gradient.
Var MaxPool2D(const Arg& x, const PoolOptions& options);
Var AvgPool2D(const Arg& x, const PoolOptions& options);

}  // namespace scull
