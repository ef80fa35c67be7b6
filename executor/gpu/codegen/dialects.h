// Kernels are written once, in the C that OpenCL C and CUDA C share. A dialect's prelude defines
// the few words in which they differ:
//
//   KERNEL                      starts the kernel's declaration
//   GLOBAL, LOCAL_POINTER       qualify a pointer to the device's or to a work-group's memory
//   LOCAL                       declares an array in a work-group's memory
//   GLOBAL_ID, LOCAL_ID         are the item's number, and its number in its work-group
//   BARRIER                     waits for the whole work-group
//   schar, uchar ... ulong      are the integer types, and as_int(x) and its like give the bits of
//                               an unsigned integer that type
//   bits_of, float_with_bits    convert between a float and a uint
//   INFINITY
//
// Only CUDA defines WARP, the number of items that run in step, and FROM_LANE_APART(value, bits),
// which gives the value of the item whose number differs from this one's in those bits.
#pragma once

#include "scull/executor/gpu/codegen/device_limits.h"

namespace scull::gpu {

const char* PreludeOf(Dialect dialect);

}  // namespace scull::gpu
