// Internal. Moves float32 blocks into and out of the layouts that the tiles want.
#pragma once

#include <cstdint>

#include "scull/executor/cpu/kernels/tiles.h"

namespace scull::cpu::dense {

struct Matrix {
  const float* data;
  int64_t row_stride, column_stride;

  Matrix From(int64_t row, int64_t column) const {
    return {data + row * row_stride + column * column_stride, row_stride, column_stride};
  }
  Matrix Transposed() const { return {data, column_stride, row_stride}; }
};

// to[i * to_stride + j] = from(i, j). Fast when either stride of `from` is 1.
void CopyMatrix(Matrix from, int64_t rows, int64_t columns, float* to, int64_t to_stride);

// Adds to the first of `parts` adjacent arrays of `size` floats the others, in order, over `count`
// elements from `first`.
void SumParts(float* first, int64_t count, int64_t parts, int64_t size);

// The most depth that is multiplied in one pass, so that a panel of b stays in cache.
inline constexpr int64_t kMaxDepth = 256;
inline constexpr int64_t kPanelFloats = kMaxDepth * kPanel;

// Multiply for any depth and any matrix `b`, which replaces the product's own. Where it pays, parts
// of b are first packed into `panel`, which has room for kPanelFloats. A null `a_depth` stands for
// the multiples of `a_step`. Strips of c are adjacent.
void MultiplyByMatrix(const Product& product, int64_t a_step, Matrix b, float* panel);

}  // namespace scull::cpu::dense
