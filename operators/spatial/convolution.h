// Convolution layers. Their inputs and outputs are [batch, channels, spatial...].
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
Var Conv1D(const std::string& name, const Arg& x, const ConvOptions& options);
Var Conv2D(const std::string& name, const Arg& x, const ConvOptions& options);

struct DepthwiseConvOptions {
  SCULL_OPTIONS((Sizes, kernel, {}, "The filter's size. Required."),
                (int64_t, multiplier, 1, "Output channels for each input channel."),
                (Sizes, stride, 1, "The step between windows."),
                (Sizes, padding, 0, "As in conv2d."),
                (std::string, pad_mode, "explicit", "As in conv2d."),
                (Sizes, dilation, 1, "The step between taps."),
                (bool, bias, true, "Whether to add a bias."),
                (Initializer, weight_init, {}, "By default uniform within 1 / sqrt(taps)."),
                (Initializer, bias_init, {}, "By default uniform within 1 / sqrt(taps)."));
};
// Conv2D with a group for each input channel.
Var DepthwiseConv2D(const std::string& name, const Arg& x, const DepthwiseConvOptions& options);

struct DynamicDepthwiseConvOptions {
  SCULL_OPTIONS((Sizes, stride, 1, "The step between windows."),
                (Sizes, padding, 0, "As in conv2d."),
                (std::string, pad_mode, "explicit", "As in conv2d."),
                (Sizes, dilation, 1, "The step between taps."));
};
// `filter` is [channels * multiplier, 1, height, width], or one such for each row of the batch.
Var DynamicDepthwiseConv2D(const Arg& x, const Arg& filter,
                           const DynamicDepthwiseConvOptions& options = {});

struct ConvTransposeOptions {
  SCULL_OPTIONS((int64_t, channels, 0, "Output channels. Required."),
                (Sizes, kernel, {}, "The filter's size. Required."),
                (Sizes, stride, 1, "The step in the output for each step in the input."),
                (Sizes, padding, 0, "Cut from both sides, or the beginnings and then the ends."),
                (Sizes, output_padding, 0, "Added to the ends; below the stride or the dilation."),
                (Sizes, dilation, 1, "The step between taps."),
                (int64_t, groups, 1, "Splits the channels into groups that do not mix."),
                (bool, bias, true, "Whether to add a bias."),
                (Initializer, weight_init, {}, "By default uniform within 1 / sqrt(fan-in)."),
                (Initializer, bias_init, {}, "By default uniform within 1 / sqrt(fan-in)."));
};
// "name.weight" is [input channels, channels / groups, kernel...].
Var ConvTranspose1D(const std::string& name, const Arg& x, const ConvTransposeOptions& options);
Var ConvTranspose2D(const std::string& name, const Arg& x, const ConvTransposeOptions& options);

}  // namespace scull
