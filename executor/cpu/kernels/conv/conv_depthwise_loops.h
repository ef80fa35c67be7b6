// These vector loops compute one row of a depthwise convolution. Vectors run along the channels,
// and several adjacent pixels are summed at once, so that each source pixel is loaded only once for
// them.
#pragma once

#include <cstdint>

#include "scull/executor/cpu/kernels/support/reals.h"

namespace scull::cpu::dense {

// target(i, c) = bias(c) + the sum over the runs r and their `width` adjacent taps t of
//   source[source_runs[r] + (i * stride + t) * source_pixel + c]
//   * weights[weight_runs[r] + t * weight_step + c], and then any ReLU.
// The source and the weights may be read to the end of their last strip.
struct DepthwiseRow {
  int64_t pixels, channels, runs, width, stride;
  const float* source;
  const int64_t* source_runs;
  int64_t source_pixel;
  const float* weights;
  const int64_t* weight_runs;
  int64_t weight_step;
  const float* bias;  // May be null.
  MutableReals target;
  int64_t target_pixel;
  bool relu;
  // The values of i * stride + t for which the source exists. At the others it counts as 0.
  int64_t first_source, end_source;
};

// Whether Multiply takes runs of that width at that stride. It takes a width of 1 at any.
constexpr bool HasLoopFor(int64_t width, int64_t stride) {
  return (width == 2 && stride == 1) || ((width == 3 || width == 5 || width == 7) && stride <= 2);
}

void Multiply(const DepthwiseRow& row);

}  // namespace scull::cpu::dense
