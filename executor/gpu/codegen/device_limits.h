// Limits holds what the generator must know about a device. The back end fills it in, and may take
// an ability away and plan a call again.
#pragma once

#include <cstdint>

namespace scull::gpu {

enum class Dialect : uint8_t { kOpenCl, kCuda };

struct Limits {
  Dialect dialect = Dialect::kOpenCl;
  int64_t group = 1;            // The size of every work-group; a power of two.
  int64_t parameter_bytes = 0;  // The most that a kernel's arguments may take.
  int64_t largest_allocation = 0;
  // The most scratch to take for one purpose, where the work can be cut to fit.
  int64_t budget_bytes = 0;
  bool float64 = false;
  // Whether the BLAS library can multiply these types on the device.
  bool blas_float32 = false, blas_float64 = false, blas_bfloat16 = false;
  bool blas_epilogues = false;    // It can add a bias and an addend to its result.
  bool blas_splits_sums = false;  // It shares a long sum among the device's units by itself.
  bool library_conv = false;      // The back end has a library for a LibraryConv.
  bool tensor_cores =
      false;  // A kernel may use NVIDIA's instructions that multiply bfloat16 tiles.
};

}  // namespace scull::gpu
