// One thread's block of a float32 product, cut up for the caches.
#pragma once

#include <cstdint>

#include "scull/executor/cpu/kernels/channels/channels.h"
#include "scull/executor/cpu/kernels/gemm/packing.h"

namespace scull::cpu::dense {

// One pass multiplies at most this much of b, which then stays in the second-level cache while
// small groups of a's rows go through the first.
inline constexpr int64_t kMaxDepth = 256;
inline constexpr int64_t kBlockColumns = 256;

// A matrix as PackMatrix lays it out, from one of its columns, a multiple of kStrip.
struct PackedMatrix {
  const float* data = nullptr;
  int64_t columns = 0, first_column = 0;
};

inline int64_t PackedFloats(int64_t depth, int64_t columns) {
  return depth * RoundUp(columns, kStrip);
}

// The spec's layout must be kStrips.
void PackMatrix(const PackSpec& spec, const float* b, float* to, const Parallel& parallel);

// c = a * b + bias, with at most kBlockColumns columns.
struct Gemm {
  int64_t rows, columns, depth;
  Matrix a;
  // If set, a(i, k) is a.data[a_rows[i] + a_depth[k]] instead.
  const int64_t* a_rows = nullptr;
  const int64_t* a_depth = nullptr;
  Matrix b;
  // If set, it stands for b.
  PackedMatrix packed;
  // Along a's depth, and along b's columns. The operand must be row-major.
  Normalization a_input, b_input;
  float* c;
  int64_t c_stride;
  const int64_t* c_rows = nullptr;  // If set, the stride is 0.
  const float* row_bias = nullptr;
  const float* column_bias = nullptr;
  bool accumulate = false;

  // If set, it gets each finished group of rows, counted from these, in `part`.
  const Epilogue* epilogue = nullptr;
  int64_t first_row = 0, first_column = 0, part = 0;
};

// The rows that a block may have where a is not row-major, and so is packed whole.
inline constexpr int64_t kMostPackedRows = 192;

// For any block of at most these sizes.
int64_t GemmScratchFloats(int64_t columns, int64_t depth);

void RunGemm(const Gemm& gemm, float* scratch);

}  // namespace scull::cpu::dense
