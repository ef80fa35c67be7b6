// These functions move blocks into and out of the layouts that the tiles read, and add up
// results that were computed in parts.
#pragma once

#include <cstdint>

#include "scull/executor/cpu/kernels/channels/channel_rows.h"
#include "scull/executor/cpu/kernels/gemm/tiles.h"
#include "scull/executor/cpu/kernels/support/parallel.h"

namespace scull::cpu::dense {

struct Matrix {
  Reals data;
  int64_t row_stride, column_stride;

  Matrix From(int64_t row, int64_t column) const {
    return {data + (row * row_stride + column * column_stride), row_stride, column_stride};
  }
  Matrix Transposed() const { return {data, column_stride, row_stride}; }
};

// to[i * to_stride + j] = from(i, j). Fast when either stride of `from` is 1.
void CopyMatrix(Matrix from, int64_t rows, int64_t columns, float* to, int64_t to_stride);

// Adds to the first of `parts` adjacent arrays of `size` floats the others, in order, over `count`
// elements from `first`.
void SumParts(float* first, int64_t count, int64_t parts, int64_t size);

// Adds up whole arrays in the same way, shared among the workers, and copies the total to `to`.
void SumPartsInto(float* to, float* first, int64_t size, int64_t parts, const Parallel& parallel);

// Copies b as [strip, words of the depth, kStrip], with zeros after the last column. A b that is
// normalized, along its columns, must be row-major.
void PackStrips(Matrix b, int64_t depth, int64_t columns, float* to, bool pairs = false,
                const Normalization& normalization = {});

// Rows of words that the tiles can read as their a.
struct Factors {
  const float* data;
  int64_t stride;
};

// Gives the rows as they lie if they are such words already. Otherwise it normalizes and converts
// them into `buffer`, where each takes a whole number of strips.
Factors AsFactors(const Rows& rows, const Normalization& normalization, bool pairs, float* buffer);

// Copies rows as CopyRows does, but to words, which lie `to_stride` apart from row to row. Pairs
// are of adjacent numbers.
void CopyToWords(const Rows& rows, const Normalization& normalization, bool pairs, float* to,
                 int64_t to_stride);

}  // namespace scull::cpu::dense
