// Kernels on 8-bit integers. Their sums are exact, so only the last scaling rounds.
#pragma once

#include <cstddef>
#include <cstdint>

#include "scull/executor/cpu/kernels/support/parallel.h"
#include "scull/executor/plan/kernel_specs.h"

namespace scull::cpu {

// False if the spec is empty, or if a sum could leave int32.
bool Int8ConvSupports(const Int8ConvSpec& spec);
size_t Int8ConvScratchBytes(const Int8ConvSpec& spec, int workers);
// `filter_scales` and `bias` have one value for each output channel. `addend` may be null.
void Int8Conv(const Int8ConvSpec& spec, const uint8_t* x, const int8_t* packed_filter,
              const float* filter_scales, const float* bias, const void* addend, void* y,
              const Workspace& work);

// How Int8Conv wants its filter.
Int8PackSpec Int8Packing(const Int8ConvSpec& spec);
int64_t PackedBytes(const Int8PackSpec& spec);
void Int8Pack(const Int8PackSpec& spec, const int8_t* filter, int8_t* packed,
              const Workspace& work);

// A window with no tap inside the input gives the lowest value.
void Int8MaxPool(const Int8PoolSpec& spec, const uint8_t* x, uint8_t* y, const Workspace& work);

}  // namespace scull::cpu
