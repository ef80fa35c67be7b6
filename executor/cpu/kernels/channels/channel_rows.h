// These loops work on rows of channels: they normalize them, apply an activation or its gradient,
// and convert between float32 and bfloat16. Batch norm's kernels are made of them, and products and
// convolutions run them on each block while it is still in cache.
#pragma once

#include <cstdint>

#include "scull/executor/cpu/kernels/channels/fused_operands.h"
#include "scull/executor/cpu/kernels/gemm/tiles.h"

namespace scull::cpu::dense {

// Rows of adjacent numbers.
struct Rows {
  Reals data;
  int64_t count, width, stride;
};

// Copies rows through `normalization`, which may be empty, and adds any `addend` before its
// activation. The addend has `to_stride`. Rows may stay in place if they keep their type.
void CopyRows(const Rows& from, const Normalization& normalization, MutableReals to,
              int64_t to_stride, Reals addend = {});

// Turns gradients of an activation's results into those of its inputs `x`, which have `to_stride`.
void PullBackRows(const Rows& gradients, Activation activation, Reals x, MutableReals to,
                  int64_t to_stride);

// Column j of row i is at data[i * row + j / kStrip * strip + j % kStrip].
struct WordRows {
  float* data;
  int64_t row, strip = kStrip;
};

// Normalizes two sets of rows, and writes each number of `even` with the one in its place in `odd`
// as a pair of bfloat16. `odd` has the same stride, and may have fewer rows; zeros stand for the
// others.
void PairRows(const Rows& even, Reals odd, int64_t odd_count, const Normalization& normalization,
              const WordRows& to);

// These are the two passes of NormalizeGrad, on some of the rows. In both, dy is first pulled back
// through the normalization's activation.
//
// The first adds each channel's sums of dy, and of dy * (x - mean), to `sums` and to `sums +
// stride`.
void SumGradientRows(const Rows& x, Reals dy, const Normalization& normalization, float* sums,
                     int64_t stride);
// The second writes dx = dy * scale - (x - mean) * slope - offset.
void GradientRows(const Rows& x, Reals dy, const Normalization& normalization, const float* slope,
                  const float* offset, MutableReals dx);

// Adds the rows to the sums of one of MomentParts' parts, which lie `stride` apart.
void AddMoments(const Rows& x, float* sums, int64_t stride);

}  // namespace scull::cpu::dense
