// These layers rescale values by their own statistics. They differ in which elements share a mean
// and a variance.
#pragma once

#include <optional>
#include <string>

#include "scull/operators/options.h"

namespace scull {

struct BatchNormOptions {
  SCULL_OPTIONS((double, epsilon, 1e-5, "Added to the variance."),
                (double, momentum, 0.1, "The batch's share in the new running statistics."),
                (bool, affine, true, "Whether to learn a weight and a bias."),
                (Initializer, weight_init, {}, "By default ones."));
};
// Normalises each channel of [batch, channels, ...] over the batch, and updates "name.running_mean"
// and the unbiased "name.running_var". It uses those instead, and leaves them alone, outside
// training, when they are frozen, and when a batch has fewer than two values for each channel.
Var BatchNorm(const std::string& name, const Arg& x, const BatchNormOptions& options = {});

struct LayerNormOptions {
  SCULL_OPTIONS((std::optional<int64_t>, axis, {},
                 "The first axis of the statistics; by default -1, or -2 in layer_norm2d."),
                (double, epsilon, 1e-5, "Added to the variance."),
                (bool, affine, true, "Whether to learn a weight and a bias."),
                (bool, bias, true, "False leaves out the bias alone."));
};
// Normalises over the axes from `axis` on, which give "name.weight" and "name.bias" their shape.
Var LayerNorm(const std::string& name, const Arg& x, const LayerNormOptions& options = {});
Var LayerNorm2D(const std::string& name, const Arg& x, const LayerNormOptions& options = {});

struct RmsNormOptions {
  SCULL_OPTIONS((int64_t, axis, -1, "The first axis of the statistics."),
                (std::optional<double>, epsilon, {},
                 "Added to the mean square; by default the element type's rounding step."),
                (bool, affine, true, "Whether to learn a weight."));
};
Var RmsNorm(const std::string& name, const Arg& x, const RmsNormOptions& options = {});

struct GroupNormOptions {
  SCULL_OPTIONS((int64_t, groups, 0, "The number of groups of channels. Required."),
                (double, epsilon, 1e-5, "Added to the variance."),
                (bool, affine, true, "Whether to learn a weight and a bias for each channel."));
};
// Normalises each group of channels in each row of [batch, channels, ...].
Var GroupNorm(const std::string& name, const Arg& x, const GroupNormOptions& options);

struct InstanceNormOptions {
  SCULL_OPTIONS((double, epsilon, 1e-5, "Added to the variance."),
                (bool, affine, false, "Whether to learn a weight and a bias for each channel."));
};
// Normalises each channel in each row of [batch, channels, spatial...].
Var InstanceNorm(const std::string& name, const Arg& x, const InstanceNormOptions& options = {});

struct L2NormOptions {
  SCULL_OPTIONS((int64_t, axis, 1, "The axis that the vectors run along."),
                (double, epsilon, 1e-12, "The least length to divide by."));
};
// x over its Euclidean length.
Var L2Norm(const Arg& x, const L2NormOptions& options = {});
// Half the sum of all squares, as a scalar.
Var L2SquaredNorm(const Arg& x);

}  // namespace scull
