// Unfold, fold, convolution and pooling all slide a window over an image. This header has the
// attributes that place the window, and works out its padding and the size of the output.
#pragma once

#include <vector>

#include "scull/framework/op_def.h"

namespace scull {

// Tap t of output o reads input o * stride + t * dilation - pad_before.
struct WindowDim {
  Dim input, output;
  int64_t kernel = 1, stride = 1, dilation = 1;
  Dim pad_before, pad_after;
};

// Declares the attributes that place a window; an empty list means the default on every axis.
//   stride, dilation  one for each spatial axis
//   pads              all the beginnings, then all the ends, as in ONNX
//   pad_mode          "explicit", "same_upper" or "same_lower"
//   ceil_mode         keep a last window that overhangs, if it starts before the end padding
OpDef WithWindowAttrs(OpDef def);

// Just those attributes of an op, to pass on to another.
Attrs WindowAttrsOf(const Attrs& attrs);

// The window along each spatial axis of `image`, which is [batch, channels, 1 to 3 spatial sizes].
absl::StatusOr<std::vector<WindowDim>> ResolveWindow(const Shape& image, const Ints& kernel,
                                                     const Attrs& attrs);

// `leading` followed by the window's output sizes.
Shape WindowOutputShape(Shape leading, const std::vector<WindowDim>& window);

}  // namespace scull
