// First values for parameters, computed by ops in the startup program.
//
// Fans are PyTorch's: for [outputs, inputs, kernel...], inputs or outputs times the kernel's
// volume.
#pragma once

#include <numbers>

#include "scull/operators/options.h"

namespace scull {

Initializer ConstantInit(double value);
// Stores the tensor in the program, so keep it small; set large ones in the Scope instead.
Initializer TensorInit(const Tensor& value);

struct UniformInitOptions {
  SCULL_OPTIONS((double, low, -1, "The lower bound."), (double, high, 1, "The upper bound."));
};
Initializer UniformInit(const UniformInitOptions& options = {});

struct NormalInitOptions {
  SCULL_OPTIONS((double, mean, 0, "The mean."), (double, stddev, 1, "The standard deviation."));
};
Initializer NormalInit(const NormalInitOptions& options = {});

struct XavierInitOptions {
  SCULL_OPTIONS((double, gain, 1, "Multiplies the standard deviation."),
                (bool, normal, false, "Draw from a normal distribution, not a uniform one."));
};
// Variance gain^2 * 2 / (fan-in + fan-out).
Initializer XavierInit(const XavierInitOptions& options = {});

struct KaimingInitOptions {
  SCULL_OPTIONS((double, gain, std::numbers::sqrt2, "Multiplies the standard deviation."),
                (bool, normal, false, "Draw from a normal distribution, not a uniform one."),
                (bool, fan_out, false, "Divide by the fan-out, not the fan-in."));
};
// Variance gain^2 / fan-in.
Initializer KaimingInit(const KaimingInitOptions& options = {});

}  // namespace scull
