// Limits holds what the generator must know about a device. The back end fills it in.
#pragma once

#include <cstdint>

namespace scull::opencl {

struct Limits {
  int64_t group = 1;            // The size of every work-group; a power of two.
  int64_t parameter_bytes = 0;  // The most that a kernel's arguments may take.
  int64_t largest_allocation = 0;
  bool float64 = false;
  // Whether the BLAS library can multiply these types on the device.
  bool blas_float32 = false, blas_float64 = false;
};

}  // namespace scull::opencl
