#include "scull/executor/cpu/kernels/gemm/tiles.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <utility>

#include "scull/executor/cpu/kernels/gemm/blocking.h"
#include "scull/executor/cpu/kernels/support/targets.h"

#define HWY_TARGET_INCLUDE "scull/executor/cpu/kernels/gemm/tiles.cc"
#include "hwy/foreach_target.h"
#include "scull/executor/cpu/kernels/support/reals-inl.h"

HWY_BEFORE_NAMESPACE();
namespace scull::cpu::dense::HWY_NAMESPACE {
namespace {

constexpr int kStripVectors = kStrip / kLanes;
constexpr int kRegisters = kLanes == 16 || HWY_ARCH_ARM_A64 ? 32 : 16;

// Covers [0, total) with tiles of nearly equal size, since a small last tile would leave the FMA
// units idle. Calls `visit(size, range)` for each of the at most two sizes.
template <typename F>
HWY_INLINE void ForTileSizes(int64_t total, int64_t largest, const F& visit) {
  if (total == 0) return;
  if (total <= largest) return visit(total, Range{0, total});
  const int64_t tiles = DivideUp(total, largest);
  const int64_t size = total / tiles;
  const int64_t middle = total % tiles * (size + 1);
  if (middle > 0) visit(size + 1, Range{0, middle});
  visit(size, Range{middle, total});
}

// The instances of Tile<rows, columns>::Run, indexed by (rows - 1) * kColumns + columns - 1.
template <template <int, int> class Tile, int kRows, int kColumns>
constexpr auto kTiles = []<int... kIndex>(std::integer_sequence<int, kIndex...>) {
  return std::array{&Tile<kIndex / kColumns + 1, kIndex % kColumns + 1>::Run...};
}(std::make_integer_sequence<int, kRows * kColumns>());

HWY_INLINE void Write(Vector sum, float* c, int64_t count, bool accumulate, bool relu = false) {
  if (accumulate) sum = hn::Add(sum, LoadUpTo(d, c, count));
  StoreUpTo(relu ? Relu(sum) : sum, d, c, count);
}

constexpr int kMaxStrips = kLanes >= 8 ? 4 : 1;

// A tile has as many rows as leave registers for a row of b and a broadcast, and general registers
// for a.
constexpr int MaxRows(int strips) {
  const int vectors = strips * kStripVectors;
  return std::clamp((kRegisters - vectors - 1) / vectors, 1, vectors == 1 ? 9 : 8);
}

// The most strips that leave room for a good number of rows, or for all that there are.
constexpr int StripsFor(int64_t rows) {
  int strips = kMaxStrips;
  while (strips > 1 && MaxRows(strips) < std::min<int64_t>(rows, kTileRows)) strips /= 2;
  return strips;
}

// More requests than this at once fill the core's queue of misses, and the tile waits for memory.
constexpr int64_t kMostLinesAtOnce = 15;
constexpr int64_t kLineBytes = kStrip * sizeof(float);
// AVX2's step is so short that the loop's own instructions count.
constexpr int kStepsUnrolled = kLanes == 8 ? 4 : 1;

// Memory that a tile asks for as it goes, `step` bytes further at each of its steps.
struct Stream {
  const char* next;
  int64_t step;
};

// How a tile adds the products of two vectors of words to a sum.
struct OfFloats {
  static HWY_INLINE Vector MulAdd(Vector a, Vector b, Vector sum) { return hn::MulAdd(a, b, sum); }
};

struct OfPairsInSteps {
  static HWY_INLINE Halves Round(Vector sum) { return ToHalves(sum); }
  static HWY_INLINE Vector MulAdd(Vector a, Vector b, Vector sum) {
    const hn::RebindToUnsigned<VectorTag> bits;
    const auto even = [&](Vector pairs) SCULL_INLINE_LAMBDA {
      return hn::BitCast(d, hn::ShiftLeft<16>(hn::BitCast(bits, pairs)));
    };
    const Vector upper_half = hn::BitCast(d, hn::Set(bits, 0xffff0000));
    sum = hn::MulAdd(hn::And(a, upper_half), hn::And(b, upper_half), sum);
    return hn::MulAdd(even(a), even(b), sum);
  }
};

#if HWY_TARGET == HWY_AVX3
struct OfPairs {
  static HWY_INLINE Halves Round(Vector sum) { return ToHalvesAtOnce(sum); }
  static HWY_INLINE Vector MulAdd(Vector a, Vector b, Vector sum) {
    auto raw = sum.raw;
    asm("vdpbf16ps %2, %1, %0" : "+v"(raw) : "v"(a.raw), "v"(b.raw));
    return Vector{raw};
  }
};
#endif

template <typename Words, int kRows, int kStrips>
struct ProductTile {
  static constexpr int kVectors = kStrips * kStripVectors;
  using Sums = Vector[kRows][kVectors];

  static constexpr int64_t Offset(int vector, int64_t strip_stride) {
    return vector / kStripVectors * strip_stride + vector % kStripVectors * kLanes;
  }

  static void Run(const Product& p, Range rows, int64_t strip, int64_t lines_ahead) {
    if constexpr (kRows <= MaxRows(kStrips)) {
      const bool streams = !p.a_depth && lines_ahead > kMostLinesAtOnce && lines_ahead <= p.depth;
      const int64_t stream_step = streams ? DivideUp(lines_ahead * kLineBytes, p.depth) : 0;
      for (int64_t row = rows.begin; row < rows.end; row += kRows) {
        const float* stream = streams ? p.ahead->Take(lines_ahead) : nullptr;
        if (stream == nullptr && p.ahead != nullptr) p.ahead->Fetch(lines_ahead);
        One(p, row, strip, {reinterpret_cast<const char*>(stream), stream_step});
      }
    }
  }

  static HWY_INLINE void Step(const float* const* a, int64_t a_offset, const float* b_row,
                              int64_t b_strip, Sums& sums) {
    Vector b[kVectors];
    SCULL_UNROLLED for (int v = 0; v < kVectors; ++v) b[v] =
        hn::LoadU(d, b_row + Offset(v, b_strip));
    SCULL_UNROLLED for (int r = 0; r < kRows; ++r) {
      float word = 0;
      std::memcpy(&word, a[r] + a_offset, sizeof(word));
      const Vector factor = hn::Set(d, word);
      SCULL_UNROLLED for (int v = 0; v < kVectors; ++v) sums[r][v] =
          Words::MulAdd(factor, b[v], sums[r][v]);
    }
  }

  // `columns` are those from the tile's first to the product's last.
  static HWY_INLINE void WriteNarrow(const Product& p, Sums& sums, float* const* c, BFloat16* to,
                                     int64_t columns) {
    const int64_t to_stride = p.narrow_row;
    const auto for_sums = [&](const auto& visit) SCULL_INLINE_LAMBDA {
      SCULL_UNROLLED for (int r = 0; r < kRows; ++r) {
        SCULL_UNROLLED for (int v = 0; v < kVectors; ++v) {
          const int64_t count = v < kVectors - kStripVectors ? kLanes : columns - v * kLanes;
          if (count > 0) visit(sums[r][v], r, v, count);
        }
      }
    };
    if (p.accumulate) {
      for_sums([&](Vector& sum, int r, int v, int64_t count) SCULL_INLINE_LAMBDA {
        sum = hn::Add(sum, LoadUpTo(d, c[r] + Offset(v, p.c_strip), count));
      });
    }
    if (p.relu)
      for_sums([](Vector& sum, int, int, int64_t) SCULL_INLINE_LAMBDA { sum = Relu(sum); });
    for_sums([&](Vector& sum, int r, int v, int64_t count) SCULL_INLINE_LAMBDA {
      StoreUpTo(Words::Round(sum), HalvesTag(),
                reinterpret_cast<uint16_t*>(to + r * to_stride + v * kLanes), count);
    });
  }

  // Not inlined, to leave the general registers to the inner loop.
  static HWY_NOINLINE void One(const Product& p, int64_t row, int64_t strip, Stream stream) {
    const int64_t columns = p.columns - strip * kStrip;
    constexpr bool kPairs = !std::is_same_v<Words, OfFloats>;
    const bool is_narrow = kPairs && p.narrow_c != nullptr;
    Sums sums;
    const float* a[kRows];
    float* c[kRows];
    SCULL_UNROLLED for (int r = 0; r < kRows; ++r) {
      a[r] = InRegister(p.a + (p.a_rows ? p.a_rows[row + r] : (row + r) * p.a_row));
      c[r] = p.c + (p.c_rows ? p.c_rows[row + r] : (row + r) * p.c_row) + strip * p.c_strip;
      SCULL_UNROLLED for (int s = 0; s < kStrips; ++s) {
        if (!is_narrow || p.accumulate) __builtin_prefetch(c[r] + s * p.c_strip, 1);
        if (is_narrow && s % 2 == 0)
          __builtin_prefetch(p.narrow_c + (row + r) * p.narrow_row + (strip + s) * kStrip, 1);
      }
      SCULL_UNROLLED for (int v = 0; v < kVectors; ++v) sums[r][v] = hn::Zero(d);
    }
    if (p.row_bias) {
      SCULL_UNROLLED for (int r = 0; r < kRows; ++r) {
        SCULL_UNROLLED for (int v = 0; v < kVectors; ++v) sums[r][v] =
            hn::Set(d, p.row_bias[row + r]);
      }
    } else if (p.column_bias) {
      SCULL_UNROLLED for (int v = 0; v < kVectors; ++v) {
        if (v * kLanes >= columns) break;
        const int64_t column = strip * kStrip + v * kLanes;
        const Vector start = LoadUpTo(d, p.column_bias + column, p.columns - column);
        SCULL_UNROLLED for (int r = 0; r < kRows; ++r) sums[r][v] = start;
      }
    }

    const float* b = InRegister(p.b + strip * p.b_strip);
    if (p.a_depth && !p.b_depth) {
      const int64_t* a_depth_end = InRegister(p.a_depth + p.depth);
      const int64_t b_step = p.b_step;
      for (int64_t k = -p.depth; k != 0; ++k, b += b_step)
        Step(a, a_depth_end[k], b, p.b_strip, sums);
    } else if (p.a_depth) {
      const int64_t* a_depth_end = InRegister(p.a_depth + p.depth);
      const int64_t* b_depth_end = InRegister(p.b_depth + p.depth);
      for (int64_t k = -p.depth; k != 0; ++k)
        Step(a, a_depth_end[k], b + b_depth_end[k], p.b_strip, sums);
    } else if (stream.next != nullptr) {
      const int64_t a_step = p.a_step, b_step = p.b_step;
      for (int64_t left = p.depth, a_offset = 0; left > 0;
           --left, a_offset += a_step, b += b_step) {
        __builtin_prefetch(stream.next, 0, 2);
        stream.next += stream.step;
        Step(a, a_offset, b, p.b_strip, sums);
      }
    } else {
      const int64_t a_step = p.a_step, b_step = p.b_step;
      HWY_UNROLL(kStepsUnrolled)
      for (int64_t left = p.depth, a_offset = 0; left > 0; --left, a_offset += a_step, b += b_step)
        Step(a, a_offset, b, p.b_strip, sums);
    }

    if constexpr (kPairs) {
      if (is_narrow)
        return WriteNarrow(p, sums, c, p.narrow_c + row * p.narrow_row + strip * kStrip, columns);
    }
    // A local copy stays in a register, whereas a vector store might alias the field.
    const int64_t c_strip = p.c_strip;
    const auto write = [&](int64_t width, bool accumulate, bool relu) SCULL_INLINE_LAMBDA {
      SCULL_UNROLLED for (int r = 0; r < kRows; ++r) {
        SCULL_UNROLLED for (int v = 0; v < kVectors; ++v) {
          const int64_t count = v < kVectors - kStripVectors ? kLanes : width - v * kLanes;
          if (count > 0) Write(sums[r][v], c[r] + Offset(v, c_strip), count, accumulate, relu);
        }
      }
    };
    constexpr int64_t kWidth = kStrips * kStrip;
    if (columns < kWidth) return write(columns, p.accumulate, p.relu);
    if (p.relu) return write(kWidth, p.accumulate, true);
    p.accumulate ? write(kWidth, true, false) : write(kWidth, false, false);
  }
};

template <typename Words>
struct TilesOf {
  template <int kRows, int kStrips>
  using Tile = ProductTile<Words, kRows, kStrips>;
};

template <typename Words>
void MultiplyInTiles(const Product& p) {
  constexpr auto& tiles = kTiles<TilesOf<Words>::template Tile, MaxRows(1), kMaxStrips>;
  const int64_t strip_count = DivideUp(p.columns, kStrip), most_strips = StripsFor(p.rows);
  const int64_t tile_count =
      DivideUp(strip_count, most_strips) * DivideUp(p.rows, MaxRows(most_strips));
  const int64_t lines_ahead =
      p.ahead == nullptr || tile_count == 0 ? 0 : DivideUp(p.ahead_lines, tile_count);
  ForTileSizes(strip_count, most_strips, [&](int64_t width, Range strips) {
    // The cuts are found once, as dividing takes as long as a short tile does.
    struct Cut {
      int64_t height;
      Range rows;
    } cuts[2];
    int cut_count = 0;
    ForTileSizes(p.rows, MaxRows(width),
                 [&](int64_t height, Range rows) { cuts[cut_count++] = {height, rows}; });
    for (int64_t strip = strips.begin; strip < strips.end; strip += width) {
      for (int i = 0; i < cut_count; ++i)
        tiles[(cuts[i].height - 1) * kMaxStrips + width - 1](p, cuts[i].rows, strip, lines_ahead);
    }
  });
}

void MultiplyOnTarget(const Product& p) {
  if (!p.pairs) return MultiplyInTiles<OfFloats>(p);
#if HWY_TARGET == HWY_AVX3
  if (kCpuHasBFloat16) return MultiplyInTiles<OfPairs>(p);
#endif
  // The executor never chooses pairs here, so the smallest tile is enough.
  for (int64_t strip = 0; strip * kStrip < p.columns; ++strip) {
    for (int64_t row = 0; row < p.rows; ++row)
      ProductTile<OfPairsInSteps, 1, 1>::One(p, row, strip, {});
  }
}

// Nine rows hold the taps of a 3x3 filter.
constexpr int kMaxColumnwiseRows = 9;

template <int kRows, int>
struct ColumnwiseTile {
  static void Run(const Product& product, Range rows) {
    const Product p = product;
    for (int64_t row = rows.begin; row < rows.end; row += kRows) {
      int64_t column = 0;
      for (; column + kLanes <= p.columns; column += kLanes) One(p, row, column, kLanes);
      if (column < p.columns) One(p, row, column, p.columns - column);
    }
  }

  static HWY_INLINE void One(const Product& p, int64_t row, int64_t column, int64_t count) {
    const Vector start = p.column_bias ? LoadUpTo(d, p.column_bias + column, count) : hn::Zero(d);
    Vector sums[kRows];
    const float* a[kRows];
    SCULL_UNROLLED for (int r = 0; r < kRows; ++r) {
      sums[r] = start;
      a[r] = InRegister(p.a + p.a_rows[row + r] + column);
    }
    const float* first_b = InRegister(p.b + column);
    const int64_t* a_depth_end = InRegister(p.a_depth + p.depth);
    const int64_t* b_depth_end = InRegister(p.b_depth + p.depth);
    for (int64_t k = -p.depth; k != 0; ++k) {
      const Vector b = LoadUpTo(d, first_b + b_depth_end[k], count);
      const int64_t a_offset = a_depth_end[k];
      SCULL_UNROLLED for (int r = 0; r < kRows; ++r) {
        sums[r] = hn::MulAdd(LoadUpTo(d, a[r] + a_offset, count), b, sums[r]);
      }
    }
    SCULL_UNROLLED for (int r = 0; r < kRows; ++r) {
      Write(sums[r], p.c + p.c_rows[row + r] + column, count, p.accumulate);
    }
  }
};

void MultiplyColumnwiseOnTarget(const Product& p) {
  ForTileSizes(p.rows, kMaxColumnwiseRows, [&](int64_t height, Range rows) {
    kTiles<ColumnwiseTile, kMaxColumnwiseRows, 1>[height - 1](p, rows);
  });
}

constexpr int kMaxDotRows = kLanes == 1 ? 1 : (kRegisters == 32 ? 4 : 3);
constexpr int kMaxDotColumns = kRegisters == 32 ? 5 : 4;

template <int kRows, int kColumns>
struct DotTile {
  static void Run(const Dots& p, int64_t row, int64_t column) {
    const float *a_rows[kRows], *b_rows[kColumns];
    SCULL_UNROLLED for (int j = 0; j < kColumns; ++j) {
      b_rows[j] = InRegister(p.b + p.b_rows[column + j]);
    }
    Vector sums[kRows][kColumns];
    SCULL_UNROLLED for (int r = 0; r < kRows; ++r) {
      a_rows[r] = InRegister(p.a + p.a_rows[row + r]);
      SCULL_UNROLLED for (int j = 0; j < kColumns; ++j) sums[r][j] = hn::Zero(d);
    }
    for (int64_t line = 0; line < p.lines; ++line) {
      int64_t a = line * p.a_line;
      int64_t b = line * p.b_line;
      int64_t left = p.length;
      for (; left >= kStrip; left -= kStrip, a += p.a_strip, b += p.b_strip) {
        HWY_UNROLL(1) for (int64_t i = 0; i < kStrip; i += kLanes) {
          Step(a_rows, b_rows, a + i, b + i, kLanes, sums);
        }
      }
      for (int64_t i = 0; i < left; i += kLanes) Step(a_rows, b_rows, a + i, b + i, left - i, sums);
    }
    SCULL_UNROLLED for (int r = 0; r < kRows; ++r) {
      float* c = p.c + (row + r) * p.c_stride + column;
      SCULL_UNROLLED for (int j = 0; j < kColumns; ++j) {
        const float sum = hn::GetLane(hn::SumOfLanes(d, sums[r][j]));
        c[j] = p.accumulate ? c[j] + sum : sum;
      }
    }
  }

  static HWY_INLINE void Step(const float* const* a_rows, const float* const* b_rows,
                              int64_t a_offset, int64_t b_offset, int64_t count,
                              Vector (&sums)[kRows][kColumns]) {
    Vector a[kRows];
    SCULL_UNROLLED for (int r = 0; r < kRows; ++r) {
      a[r] = LoadUpTo(d, a_rows[r] + a_offset, count);
    }
    SCULL_UNROLLED for (int j = 0; j < kColumns; ++j) {
      const Vector b = InRegister(LoadUpTo(d, b_rows[j] + b_offset, count));
      SCULL_UNROLLED for (int r = 0; r < kRows; ++r) sums[r][j] = hn::MulAdd(a[r], b, sums[r][j]);
    }
  }
};

void DotOnTarget(const Dots& p) {
  constexpr auto& tiles = kTiles<DotTile, kMaxDotRows, kMaxDotColumns>;
  ForTileSizes(p.rows, kMaxDotRows, [&](int64_t height, Range rows) {
    ForTileSizes(p.columns, kMaxDotColumns, [&](int64_t width, Range columns) {
      const auto tile = tiles[(height - 1) * kMaxDotColumns + width - 1];
      for (int64_t column = columns.begin; column < columns.end; column += width) {
        for (int64_t row = rows.begin; row < rows.end; row += height) tile(p, row, column);
      }
    });
  });
}

}  // namespace
}  // namespace scull::cpu::dense::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace scull::cpu::dense {

void Multiply(const Product& product) { SCULL_DISPATCH(MultiplyOnTarget)(product); }

void MultiplyColumnwise(const Product& product) {
  SCULL_DISPATCH(MultiplyColumnwiseOnTarget)(product);
}

void Dot(const Dots& dots) { SCULL_DISPATCH(DotOnTarget)(dots); }

}  // namespace scull::cpu::dense
#endif
