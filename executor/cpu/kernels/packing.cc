#include "scull/executor/cpu/kernels/packing.h"

#include <algorithm>
#include <cstdlib>

#include "scull/executor/cpu/kernels/blocking.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "scull/executor/cpu/kernels/packing.cc"
#include "hwy/foreach_target.h"
#include "hwy/highway.h"
#include "scull/executor/cpu/kernels/partial-inl.h"

HWY_BEFORE_NAMESPACE();
namespace scull::cpu::dense::HWY_NAMESPACE {
namespace {

constexpr Floats d;

// Calls `mix` on each pair of vectors whose indices differ in the bit kBit alone.
template <int kBit, typename F>
HWY_INLINE void ForPairs(Vector (&square)[kLanes], const F& mix) {
  HWY_UNROLL(16) for (int i = 0; i < kLanes; ++i) {
    if ((i & kBit) == 0) mix(square[i], square[i | kBit]);
  }
}

// Reads `columns` vectors of `rows` lanes, and writes `rows` vectors of `columns` lanes.
HWY_INLINE void TransposeSquare(const float* from, int64_t from_stride, int64_t rows,
                                int64_t columns, float* to, int64_t to_stride) {
  Vector square[kLanes];
  HWY_UNROLL(16) for (int j = 0; j < kLanes; ++j) {
    square[j] = j < columns ? LoadUpTo(d, from + j * from_stride, rows) : hn::Zero(d);
  }
#if HWY_TARGET != HWY_SCALAR
  // Transposes each 4x4 block, then the blocks.
  const auto interleave = [](Vector& a, Vector& b) HWY_ATTR {
    const Vector lower = hn::InterleaveLower(d, a, b);
    b = hn::InterleaveUpper(d, a, b);
    a = lower;
  };
  ForPairs<2>(square, interleave);
  ForPairs<1>(square, interleave);
  if constexpr (kLanes == 16) {
    ForPairs<4>(square, [](Vector& a, Vector& b) HWY_ATTR {
      const Vector even = hn::OddEvenBlocks(hn::SwapAdjacentBlocks(b), a);
      b = hn::OddEvenBlocks(b, hn::SwapAdjacentBlocks(a));
      a = even;
    });
  }
  if constexpr (kLanes >= 8) {
    ForPairs<kLanes / 2>(square, [](Vector& a, Vector& b) HWY_ATTR {
      const Vector lower = hn::ConcatLowerLower(d, b, a);
      b = hn::ConcatUpperUpper(d, b, a);
      a = lower;
    });
  }
#endif
  HWY_UNROLL(16) for (int i = 0; i < kLanes; ++i) {
    if (i < rows) StoreUpTo(square[i], d, to + i * to_stride, columns);
  }
}

void CopyMatrixOnTarget(const Matrix& matrix, int64_t rows, int64_t columns, float* to,
                        int64_t to_stride) {
  const Matrix from = matrix;
  if (from.column_stride == 1) {
    for (int64_t i = 0; i < rows; ++i) {
      const float* row = from.From(i, 0).data;
      for (int64_t j = 0; j < columns; j += kLanes) {
        StoreUpTo(LoadUpTo(d, row + j, columns - j), d, to + i * to_stride + j, columns - j);
      }
    }
  } else if (from.row_stride == 1 && std::min(rows, columns) > 2) {
    // The last square in each direction overlaps the one before it, if there is one.
    const int64_t height = std::min(rows, kLanes), width = std::min(columns, kLanes);
    for (int64_t column = 0; column < columns; column += kLanes) {
      for (int64_t row = 0; row < rows; row += kLanes) {
        const int64_t i = std::min(row, rows - height), j = std::min(column, columns - width);
        const float* square = from.From(i, j).data;
        float* target = to + i * to_stride + j;
        if (height == kLanes && width == kLanes) {
          TransposeSquare(square, from.column_stride, kLanes, kLanes, target, to_stride);
        } else {
          TransposeSquare(square, from.column_stride, height, width, target, to_stride);
        }
      }
    }
  } else {
    for (int64_t i = 0; i < rows; ++i) {
      for (int64_t j = 0; j < columns; ++j) to[i * to_stride + j] = *from.From(i, j).data;
    }
  }
}

void SumPartsOnTarget(float* first, int64_t count, int64_t parts, int64_t size) {
  for (int64_t i = 0; i < count; i += kLanes) {
    Vector sum = LoadUpTo(d, first + i, count - i);
    for (int64_t part = 1; part < parts; ++part) {
      sum = hn::Add(sum, LoadUpTo(d, first + part * size + i, count - i));
    }
    StoreUpTo(sum, d, first + i, count - i);
  }
}

}  // namespace
}  // namespace scull::cpu::dense::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace scull::cpu::dense {
namespace {

// Whether the tiles can read `columns` of b where they lie, and lose less by it than a copy costs.
bool ReadsInPlace(const Product& product, Matrix b, int64_t columns) {
  if (b.column_stride != 1 || columns % kStrip != 0) return false;
  if (product.rows <= 24) return true;
  const bool aligned = reinterpret_cast<uintptr_t>(b.data) % 64 == 0 && b.row_stride % kStrip == 0;
  // Rows a multiple of 512 bytes apart crowd into a few sets of the cache.
  return aligned && b.row_stride % 128 != 0 && std::abs(b.row_stride) * product.depth <= 1 << 16;
}

void PackStrips(Matrix b, int64_t depth, int64_t columns, float* panel) {
  for (int64_t column = 0; column < columns; column += kStrip) {
    float* strip = panel + column * depth;
    const int64_t width = std::min(kStrip, columns - column);
    if (width < kStrip) std::fill_n(strip, depth * kStrip, 0.0F);
    CopyMatrix(b.From(0, column), depth, width, strip, kStrip);
  }
}

}  // namespace

HWY_EXPORT(CopyMatrixOnTarget);
HWY_EXPORT(SumPartsOnTarget);

void CopyMatrix(Matrix from, int64_t rows, int64_t columns, float* to, int64_t to_stride) {
  HWY_DYNAMIC_DISPATCH(CopyMatrixOnTarget)(from, rows, columns, to, to_stride);
}

void SumParts(float* first, int64_t count, int64_t parts, int64_t size) {
  if (parts > 1) HWY_DYNAMIC_DISPATCH(SumPartsOnTarget)(first, count, parts, size);
}

void MultiplyByMatrix(const Product& product, int64_t a_step, Matrix b, float* panel) {
  const int64_t passes = std::max<int64_t>(DivideUp(product.depth, kMaxDepth), 1);
  const int64_t most_depth = std::min(product.depth, kMaxDepth);
  int64_t a_steps[kMaxDepth], b_steps[kMaxDepth], panel_steps[kMaxDepth];
  if (!product.a_depth) FillSteps(a_steps, most_depth, a_step);
  if (b.column_stride == 1) FillSteps(b_steps, most_depth, b.row_stride);
  FillSteps(panel_steps, most_depth, kStrip);

  Product part = product;
  for (int64_t pass = 0; pass < passes; ++pass) {
    const Range depth = Piece(product.depth, passes, pass, kStrip);
    part.depth = depth.size();
    part.a = product.a + (product.a_depth ? 0 : depth.begin * a_step);
    part.a_depth = product.a_depth ? product.a_depth + depth.begin : a_steps;
    part.accumulate = product.accumulate || pass > 0;
    for (int64_t column = 0; column < product.columns; column += kPanel) {
      part.columns = std::min(kPanel, product.columns - column);
      part.c = product.c + column;
      part.column_bias = product.column_bias && pass == 0 ? product.column_bias + column : nullptr;
      const Matrix block = b.From(depth.begin, column);
      const bool in_place = ReadsInPlace(part, block, part.columns);
      if (!in_place) PackStrips(block, part.depth, part.columns, panel);
      part.b = in_place ? block.data : panel;
      part.b_depth = in_place ? b_steps : panel_steps;
      part.b_strip = in_place ? kStrip : part.depth * kStrip;
      Multiply(part);
    }
  }
}

}  // namespace scull::cpu::dense
#endif
