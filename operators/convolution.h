// Convolutions over [batch, channels, spatial...].
#pragma once

#include <string>

#include "scull/operators/options.h"

namespace scull {

struct ConvOptions {
  SCULL_OPTIONS((int64_t, channels, 0, "Output channels. Required."),
                (Sizes, kernel, {}, "The filter's size. Required."),
                (Sizes, stride, 1, "The step between windows."),
                (Sizes, padding, 0, "Zeros on both sides, or the beginnings and then the ends."),
                (std::string, pad_mode, "explicit", "Or same, same_upper, same_lower, as in ONNX."),
                (Sizes, dilation, 1, "The step between taps."),
                (int64_t, groups, 1, "Splits the channels into groups that do not mix."),
                (bool, bias, true, "Whether to add a bias."),
                (Initializer, weight_init, {}, "By default uniform within 1 / sqrt(fan-in)."),
                (Initializer, bias_init, {}, "By default uniform within 1 / sqrt(fan-in)."));
};
// "name.weight" is [channels, input channels / groups, kernel...].
Var Conv2D(const std::string& name, const Arg& x, const ConvOptions& options);

}  // namespace scull
