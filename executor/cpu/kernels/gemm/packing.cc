#include "scull/executor/cpu/kernels/gemm/packing.h"

#include <algorithm>
#include <cstdlib>

#include "scull/executor/cpu/kernels/gemm/blocking.h"

#define HWY_TARGET_INCLUDE "scull/executor/cpu/kernels/gemm/packing.cc"
#include "hwy/foreach_target.h"
#include "scull/executor/cpu/kernels/gemm/partial-inl.h"

HWY_BEFORE_NAMESPACE();
namespace scull::cpu::dense::HWY_NAMESPACE {
namespace {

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
      ForVectors(columns, [&](int64_t j, int64_t count) SCULL_INLINE_LAMBDA {
        StoreUpTo(LoadUpTo(d, row + j, count), d, to + i * to_stride + j, count);
      });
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

void PackStripsOnTarget(const Matrix& matrix, int64_t depth, int64_t columns, float* to) {
  const Matrix b = matrix;
  const int64_t whole = columns / kStrip * kStrip;
  if (whole < columns) std::fill_n(to + whole * depth, depth * kStrip, 0.0F);
  // A few rows at a time, so that b is read in long runs and the strips are written in runs too.
  const int64_t rows = b.column_stride == 1 ? 8 : depth;
  for (int64_t first = 0; first < depth; first += rows) {
    const int64_t count = std::min(rows, depth - first);
    for (int64_t column = 0; column < columns; column += kStrip) {
      const Matrix from = b.From(first, column);
      float* strip = to + column * depth + first * kStrip;
      if (b.column_stride != 1 || column == whole) {
        CopyMatrixOnTarget(from, count, std::min(kStrip, columns - column), strip, kStrip);
        continue;
      }
      for (int64_t i = 0; i < count; ++i) {
        SCULL_UNROLLED for (int64_t j = 0; j < kStrip; j += kLanes) {
          hn::StoreU(hn::LoadU(d, from.data + i * b.row_stride + j), d, strip + i * kStrip + j);
        }
      }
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

void CopyMatrix(Matrix from, int64_t rows, int64_t columns, float* to, int64_t to_stride) {
  SCULL_DISPATCH(CopyMatrixOnTarget)(from, rows, columns, to, to_stride);
}

void SumParts(float* first, int64_t count, int64_t parts, int64_t size) {
  if (parts > 1) SCULL_DISPATCH(SumPartsOnTarget)(first, count, parts, size);
}

void SumPartsInto(float* to, float* first, int64_t size, int64_t parts, const Parallel& parallel) {
  constexpr double kAddNanoseconds = 0.2;
  ForRanges(parallel, size, kAddNanoseconds * static_cast<double>(parts),
            [&](int64_t begin, int64_t end, int) {
              SumParts(first + begin, end - begin, parts, size);
              std::copy(first + begin, first + end, to + begin);
            });
}

void PackStrips(Matrix b, int64_t depth, int64_t columns, float* to) {
  SCULL_DISPATCH(PackStripsOnTarget)(b, depth, columns, to);
}

}  // namespace scull::cpu::dense
#endif
