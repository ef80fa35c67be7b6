// A map uses these functions to copy a range of a strided input into dense memory. They cut the
// range into blocks of rows, and pick a loop from the block's strides: a copy, a fill, a transpose,
// or one element at a time.
#pragma once

#include <cstddef>
#include <cstdint>

#include "scull/executor/cpu/kernels/support/specs.h"

namespace scull::cpu {

// A view has at least two axes, none of them empty. The last two make a block of rows and columns.
struct StridedView {
  Extent extent;
  Strides strides;

  int64_t rows() const { return extent.dims[extent.rank - 2]; }
  int64_t columns() const { return extent.dims[extent.rank - 1]; }
  int64_t row_stride() const { return strides.of[extent.rank - 2]; }
  int64_t column_stride() const { return strides.of[extent.rank - 1]; }
};

// Gives the same walk through a non-empty extent, with as few axes as possible.
StridedView Coalesce(const Extent& extent, const Strides& strides);

// Copies the `count` elements from row-major position `begin` onwards.
void ReadStrided(const StridedView& view, size_t element_bytes, const void* from, int64_t begin,
                 int64_t count, void* to);

// Writes, for the same elements, their offsets plus `base`.
void WriteOffsets(const StridedView& view, int64_t base, int64_t begin, int64_t count, void* to);

}  // namespace scull::cpu
