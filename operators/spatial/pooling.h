// Pooling layers. Their inputs and outputs are [batch, channels, spatial...].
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
Var MaxPool1D(const Arg& x, const PoolOptions& options);
Var MaxPool2D(const Arg& x, const PoolOptions& options);
Var AvgPool1D(const Arg& x, const PoolOptions& options);
Var AvgPool2D(const Arg& x, const PoolOptions& options);

struct GlobalPoolOptions {
  SCULL_OPTIONS((bool, keep_dims, false, "Keep the spatial axes, with size 1."));
};
// The mean over all spatial axes: [batch, channels].
Var GlobalAvgPool(const Arg& x, const GlobalPoolOptions& options = {});

struct AdaptivePoolOptions {
  SCULL_OPTIONS((Sizes, size, {}, "The output's height and width. Required."));
};
// Output i of n is the mean of the inputs from floor(i * length / n) to below
// ceil((i + 1) * length / n).
Var AdaptiveAvgPool2D(const Arg& x, const AdaptivePoolOptions& options);

}  // namespace scull
