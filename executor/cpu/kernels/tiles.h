// Internal. The register-tiled loops under every float32 product and convolution.
//
// They find their operands through tables of offsets, so that one loop serves a matrix with any
// strides as well as the windows of an image. Each result is summed in the order of the depth,
// whatever tile it falls in, so its bits do not depend on how rows and columns are divided.
#pragma once

#include <cstdint>

namespace scull::cpu::dense {

// Columns come in strips of this many adjacent floats: a cache line, and a whole number of vectors
// on every target. Layouts in scratch are therefore the same on all of them.
inline constexpr int64_t kStrip = 16;
// The columns of the widest tile.
inline constexpr int64_t kPanel = 4 * kStrip;

// c(i, j) = bias + the sum over k of a(i, k) * b(k, j), where
//   a(i, k) is a[a_rows[i] + a_depth[k]],
//   b(k, j) is b[b_depth[k] + j / kStrip * b_strip + j % kStrip],
//   c(i, j) is c[c_rows[i] + j / kStrip * c_strip + j % kStrip].
struct Product {
  int64_t rows, columns, depth;
  const float* a;
  const int64_t* a_rows;
  const int64_t* a_depth;
  const float* b;
  const int64_t* b_depth;
  int64_t b_strip = kStrip;
  float* c;
  const int64_t* c_rows;
  int64_t c_strip = kStrip;
  // At most one of these: a value for each row, or for each column.
  const float* row_bias = nullptr;
  const float* column_bias = nullptr;
  // Adds to c, one row after another, so rows may overlap.
  bool accumulate = false;
};

// The last strip of b is read whole, even past the last column.
void Multiply(const Product& product);

// The same with a different a for each column: a(i, k) is a[a_rows[i] + a_depth[k] + j]. Strips are
// adjacent, there is no row bias, and nothing past the last column is read.
void MultiplyColumnwise(const Product& product);

// c[i * c_stride + j] = the dot product of the sequences at a + a_rows[i] and b + b_rows[j]. A
// sequence is `lines` lines of `length` floats, and each line is in strips.
struct Dots {
  int64_t rows, columns, length, lines = 1;
  const float* a;
  const int64_t* a_rows;
  int64_t a_strip = kStrip, a_line = 0;
  const float* b;
  const int64_t* b_rows;
  int64_t b_strip = kStrip, b_line = 0;
  float* c;
  int64_t c_stride;
  bool accumulate = false;
};

void Dot(const Dots& dots);

}  // namespace scull::cpu::dense
