// A ConvSpec describes a convolution, both to the kernels in conv.h and to the algorithms that they
// choose between.
#pragma once

#include "scull/executor/cpu/kernels/support/specs.h"

namespace scull::cpu {

// A float32 convolution and its gradients. Images are dense NHWC; the filter is dense
// [out_channels, in_channels / groups, kernel height, kernel width].
struct ConvSpec {
  int64_t batch, in_channels, out_channels, groups;
  WindowAxis height, width;
  Fusion fusion;
  bool winograd;  // Whether Winograd's algorithm may be used.
  Mixed mixed;    // The filter and its gradient are never narrow.
};

}  // namespace scull::cpu
