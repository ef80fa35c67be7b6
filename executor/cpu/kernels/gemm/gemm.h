// RunGemm computes one thread's block of a product, cut up for the caches.
//
// It goes through the depth in passes. Each pass packs its part of b into strips, unless b is
// packed already or can be read where it lies, and then runs the tiles on one group of a's rows
// after another. While the tiles compute, they prefetch what the next group and the next pass will
// read.
#pragma once

#include <cstdint>

#include "scull/executor/cpu/kernels/channels/epilogue.h"
#include "scull/executor/cpu/kernels/gemm/packing.h"

namespace scull::cpu::dense {

// One pass multiplies at most this many words of b, which then stays in the second-level cache
// while small groups of a's rows go through the first.
inline constexpr int64_t kMaxDepth = 256;
// Pairs are multiplied only on cores with a larger cache, so a product of two matrices in pairs has
// room for deeper passes. One that reads windows has not.
constexpr int64_t MaxDepth(bool pairs) { return pairs ? 384 : kMaxDepth; }
inline constexpr int64_t kBlockColumns = 256;

// A matrix as PackMatrix lays it out, from one of its columns, a multiple of kStrip.
struct PackedMatrix {
  const float* data = nullptr;
  int64_t columns = 0, first_column = 0;
};

inline int64_t PackedFloats(int64_t depth, int64_t columns) {
  return depth * RoundUp(columns, kStrip);
}

// PackMatrix pairs the channels of a filter that has at most this many taps.
inline constexpr int64_t kMostPairedTaps = 256;

// Lays out b as RunGemm's passes would, once for many products. The spec's layout must be kStrips.
void PackMatrix(const PackSpec& spec, Reals b, float* to, const Parallel& parallel);

// c = a * b + bias, with at most kBlockColumns columns.
struct Gemm {
  int64_t rows, columns, depth;
  Matrix a;
  // If set, a(i, k) is a.data[a_rows[i] + a_depth[k]] instead. Both a and b must then be
  // words already, and the depth counts those.
  const int64_t* a_rows = nullptr;
  const int64_t* a_depth = nullptr;
  Matrix b;
  // If set, it stands for b.
  PackedMatrix packed;
  // These normalize a along its depth, and b along its columns. That operand must be row-major.
  Normalization a_input, b_input;
  float* c;
  int64_t c_stride;
  const int64_t* c_rows = nullptr;  // If set, row i starts at c + c_rows[i], and c_stride is 0.
  const float* row_bias = nullptr;
  const float* column_bias = nullptr;
  bool accumulate = false;

  // If set, it is applied to each finished group of rows. The block starts at `first_row` and
  // `first_column` of the whole result, and adds its moments to `part`.
  const Epilogue* epilogue = nullptr;
  int64_t first_row = 0, first_column = 0, part = 0;
  bool pairs = false;
  // c is a worker's scratch, with room for StagedRows, from which the epilogue stores the result.
  bool stages = false;
};

// The rows that a block may have where a is not row-major, and so is packed whole.
inline constexpr int64_t kMostPackedRows = 264;

// The rows of c that a block of at most these sizes needs if it is staged.
int64_t StagedRows(int64_t rows, int64_t depth_words);

// The scratch that RunGemm needs for any block of at most these sizes.
int64_t GemmScratchFloats(int64_t columns, int64_t depth, bool pairs = false);

void RunGemm(const Gemm& gemm, float* scratch);

}  // namespace scull::cpu::dense
