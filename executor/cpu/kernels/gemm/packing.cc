#include "scull/executor/cpu/kernels/gemm/packing.h"

#include <algorithm>
#include <cstdlib>

#include "scull/executor/cpu/kernels/gemm/blocking.h"

#define HWY_TARGET_INCLUDE "scull/executor/cpu/kernels/gemm/packing.cc"
#include "hwy/foreach_target.h"
#include "scull/executor/cpu/kernels/support/reals-inl.h"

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
template <typename T>
HWY_INLINE void TransposeSquare(const T* from, int64_t from_stride, int64_t rows, int64_t columns,
                                float* to, int64_t to_stride) {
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

// The source's columns are dense. The last square in each direction overlaps the one before it, if
// there is one.
template <typename T>
HWY_NOINLINE void Transpose(const T* from, int64_t from_stride, int64_t rows, int64_t columns,
                            float* to, int64_t to_stride) {
  const int64_t height = std::min(rows, kLanes), width = std::min(columns, kLanes);
  for (int64_t column = 0; column < columns; column += kLanes) {
    for (int64_t row = 0; row < rows; row += kLanes) {
      const int64_t i = std::min(row, rows - height), j = std::min(column, columns - width);
      const T* square = from + i + j * from_stride;
      float* target = to + i * to_stride + j;
      if (height == kLanes && width == kLanes) {
        TransposeSquare(square, from_stride, kLanes, kLanes, target, to_stride);
      } else {
        TransposeSquare(square, from_stride, height, width, target, to_stride);
      }
    }
  }
}

void CopyMatrixOnTarget(const Matrix& matrix, int64_t rows, int64_t columns, float* to,
                        int64_t to_stride) {
  const int64_t row_stride = matrix.row_stride, column_stride = matrix.column_stride;
  WithType(matrix.data, [&](const auto* from) SCULL_INLINE_LAMBDA {
    if (column_stride == 1) {
      for (int64_t i = 0; i < rows; ++i) {
        ForVectors(columns, [&](int64_t j, int64_t count) SCULL_INLINE_LAMBDA {
          StoreUpTo(LoadUpTo(d, from + i * row_stride + j, count), d, to + i * to_stride + j,
                    count);
        });
      }
    } else if (row_stride == 1 && std::min(rows, columns) > 2) {
      Transpose(from, column_stride, rows, columns, to, to_stride);
    } else {
      for (int64_t i = 0; i < rows; ++i) {
        for (int64_t j = 0; j < columns; ++j)
          to[i * to_stride + j] = from[i * row_stride + j * column_stride];
      }
    }
  });
}

// Packs a row-major b as floats. It takes a few rows at a time, so that b is read in long runs and
// the strips are written in runs too.
void PackRowsOnTarget(const Rows b, float* to) {
  constexpr int64_t kRows = 8;
  WithType(b.data, [&](const auto* from) SCULL_INLINE_LAMBDA {
    for (int64_t first = 0; first < b.count; first += kRows) {
      const int64_t end = std::min(first + kRows, b.count);
      ForVectors(b.width, [&](int64_t column, int64_t count) SCULL_INLINE_LAMBDA {
        float* strip = to + column / kStrip * kStrip * b.count + column % kStrip;
        for (int64_t i = first; i < end; ++i)
          hn::StoreU(LoadUpTo(d, from + i * b.stride + column, count), d, strip + i * kStrip);
      });
    }
  });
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

void CopyToWords(const Rows& rows, const Normalization& normalization, bool pairs, float* to,
                 int64_t to_stride) {
  if (!pairs) return CopyRows(rows, normalization, to, to_stride);
  const MutableReals halves(to, /*is_narrow=*/true);
  for (int64_t row = 0; rows.width % 2 == 1 && row < rows.count; ++row)
    to[row * to_stride + rows.width / 2] = 0;
  CopyRows(rows, normalization, halves, 2 * to_stride);
}

Factors AsFactors(const Rows& rows, const Normalization& normalization, bool pairs, float* buffer) {
  const bool is_aligned = reinterpret_cast<uintptr_t>(rows.data.data) % sizeof(float) == 0;
  const bool has_whole_pairs = rows.width % 2 == 0 && rows.stride % 2 == 0 && is_aligned;
  if (normalization.mean == nullptr && rows.data.narrow == pairs && (!pairs || has_whole_pairs))
    return {rows.data.floats(), pairs ? rows.stride / 2 : rows.stride};
  const int64_t stride = RoundUp(WordsFor(rows.width, pairs), kStrip);
  CopyToWords(rows, normalization, pairs, buffer, stride);
  return {buffer, stride};
}

namespace {

// Packs at most one strip of a b that is not row-major, as pairs. They are made along each column,
// and then transposed as floats would be.
void PackPairedColumns(Matrix b, int64_t depth, int64_t columns, float* strip) {
  constexpr int64_t kRunWords = 128;
  alignas(64) float buffer[kStrip * kRunWords];
  alignas(64) float gathered[kStrip * 2 * kRunWords];
  for (int64_t first = 0; first < depth; first += 2 * kRunWords) {
    const int64_t count = std::min(2 * kRunWords, depth - first);
    Rows run{b.From(first, 0).data, columns, count, b.column_stride};
    if (b.row_stride != 1) {
      CopyMatrix(b.From(first, 0).Transposed(), columns, count, gathered, count);
      run = {gathered, columns, count, count};
    }
    const Factors words = AsFactors(run, {}, /*pairs=*/true, buffer);
    CopyMatrix({words.data, 1, words.stride}, WordsFor(count, true), columns,
               strip + first / 2 * kStrip, kStrip);
  }
}

}  // namespace

void PackStrips(Matrix b, int64_t depth, int64_t columns, float* to, bool pairs,
                const Normalization& normalization) {
  const int64_t words = WordsFor(depth, pairs), whole = columns / kStrip * kStrip;
  if (whole < columns) std::fill_n(to + whole * words, words * kStrip, 0.0F);
  if (b.column_stride == 1 && pairs) {
    PairRows({b.data, words, columns, 2 * b.row_stride}, depth > 1 ? b.From(1, 0).data : Reals(),
             depth / 2, normalization, {to, kStrip, words * kStrip});
    return;
  }
  if (b.column_stride == 1)
    SCULL_DISPATCH(PackRowsOnTarget)({b.data, depth, columns, b.row_stride}, to);
  for (int64_t column = 0; column < columns; column += kStrip) {
    const int64_t width = std::min(kStrip, columns - column);
    float* strip = to + column * words;
    if (pairs) {
      PackPairedColumns(b.From(0, column), depth, width, strip);
    } else if (b.column_stride != 1) {
      CopyMatrix(b.From(0, column), depth, width, strip, kStrip);
    } else if (normalization.mean != nullptr) {
      CopyRows({strip, depth, width, kStrip}, normalization.From(column), strip, kStrip);
    }
  }
}

}  // namespace scull::cpu::dense
#endif
