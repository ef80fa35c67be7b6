// These helpers work with sizes and strides. Kernels index with an int, which is much faster on a
// GPU than a long, so a call that would overflow one is declined.
#pragma once

#include <bit>
#include <cstdint>
#include <vector>

#include "scull/executor/chip/scull_chip.h"

namespace scull::gpu {

using Ints = std::vector<int64_t>;

// Throws Declined unless the value fits an int, with room to round it up to whole work-groups and
// runs.
int32_t Narrow(int64_t value);
// Multiplies the sizes, and throws as Narrow does. Some callers want only that check.
int64_t Count(const Ints& sizes);

inline int64_t CeilDiv(int64_t a, int64_t b) { return (a + b - 1) / b; }
// The least power of two that is `value` or more.
inline int64_t PowerOfTwoFrom(int64_t value) { return std::bit_ceil(static_cast<uint64_t>(value)); }
inline int64_t RoundUp(int64_t a, int64_t b) { return CeilDiv(a, b) * b; }

inline Ints DimsOf(const ScullExtent& extent) { return {extent.dims, extent.dims + extent.rank}; }
inline Ints StridesOver(const ScullExtent& extent, const int64_t* strides) {
  return {strides, strides + extent.rank};
}
Ints DenseStrides(const Ints& dims, int64_t innermost = 1);

// How several operands step through the same points.
struct Walk {
  Ints dims;
  std::vector<Ints> strides;  // For each operand.
};

// Gives the same walk over the fewest axes, which for a single point is none.
Walk Merged(const Walk& walk);

}  // namespace scull::gpu
