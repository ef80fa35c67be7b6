// What a device allows.
#pragma once

#include <cstdint>

namespace scull::opencl {

struct Limits {
  int64_t group = 1;  // The size of every work-group; a power of two.
  int64_t parameter_bytes = 0;
  int64_t largest_allocation = 0;
  bool float64 = false;
  // Whether CLBlast's kernels fit the device.
  bool blas_float32 = false, blas_float64 = false;
};

}  // namespace scull::opencl
