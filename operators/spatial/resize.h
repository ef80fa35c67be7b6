// Resamples images to another size, by the nearest pixel or by linear interpolation.
#pragma once

#include <optional>
#include <string>

#include "scull/operators/options.h"

namespace scull {

struct ResizeOptions {
  SCULL_OPTIONS((Sizes, size, {}, "The output's spatial sizes, unless a scale is given."),
                (std::optional<double>, scale, {}, "Multiplies each spatial size, rounding down."),
                (std::string, mode, "nearest", "Or bilinear, which is linear on each axis."),
                (bool, align_corners, false, "For bilinear: keep the corner values in place."));
};
// Resizes the spatial axes of [batch, channels, spatial...] as PyTorch's interpolate does.
Var Resize(const Arg& x, const ResizeOptions& options);

}  // namespace scull
