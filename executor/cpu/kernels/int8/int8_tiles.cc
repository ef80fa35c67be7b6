#include "scull/executor/cpu/kernels/int8/int8_tiles.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <utility>

#include "scull/executor/cpu/kernels/int8/vnni.h"

#define HWY_TARGET_INCLUDE "scull/executor/cpu/kernels/int8/int8_tiles.cc"
#include "hwy/foreach_target.h"
#include "scull/executor/cpu/kernels/gemm/partial-inl.h"

HWY_BEFORE_NAMESPACE();
namespace scull::cpu::int8::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;
using dense::HWY_NAMESPACE::InRegister, dense::HWY_NAMESPACE::kLanes;
using dense::HWY_NAMESPACE::LoadUpTo, dense::HWY_NAMESPACE::StoreUpTo;

constexpr dense::HWY_NAMESPACE::VectorTag df;
constexpr hn::RebindToSigned<decltype(df)> di;
constexpr hn::Rebind<uint8_t, decltype(df)> d8;
using Floats = hn::Vec<decltype(df)>;
using Ints = hn::Vec<decltype(di)>;
using Bytes = hn::Vec<decltype(d8)>;

constexpr int kMaxVectors = kLanes == 16 ? 4 : 2;
using Sums = int32_t[kMaxRows][kPanel];

HWY_INLINE Ints LoadInts(const int8_t* from) {
  return hn::LoadU(di, reinterpret_cast<const int32_t*>(from));
}

// A Dot adds up the products of unsigned and signed quads. Each kind takes its operands in its own
// form.
#if HWY_TARGET == HWY_SCALAR
struct PortableDot {
  static constexpr int kRows = 3;
  HWY_INLINE PortableDot() : sum(hn::Zero(di)) {}
  using Operand = Ints;
  static HWY_INLINE Operand Unsigned(Ints quads) { return quads; }
  static HWY_INLINE Operand Signed(Ints quads) { return quads; }
  HWY_INLINE void Add(Operand a, Operand b) {
    for (int shift = 0; shift < 32; shift += 8)
      sum.raw += static_cast<uint8_t>(a.raw >> shift) * static_cast<int8_t>(b.raw >> shift);
  }
  HWY_INLINE Ints Total() const { return sum; }
  Ints sum;
};
#else
// This one multiplies in 16 bits, since the instructions that multiply bytes in pairs saturate.
struct PortableDot {
  static constexpr int kRows = 4;
  static constexpr hn::Repartition<int16_t, decltype(di)> d16{};
  using Halves = hn::Vec<decltype(d16)>;
  // g++ compiles an implicit constructor outside the target, where NEON's vectors cannot be made.
  struct Operand {
    HWY_INLINE Operand() {}  // NOLINT(modernize-use-equals-default)
    HWY_INLINE Operand(Halves even_bytes, Halves odd_bytes) : even(even_bytes), odd(odd_bytes) {}
    Halves even, odd;
  };
  HWY_INLINE PortableDot() : sum(hn::Zero(di)), other(hn::Zero(di)) {}
  static HWY_INLINE Operand Unsigned(Ints quads) {
    const auto pairs = hn::BitCast(hn::RebindToUnsigned<decltype(d16)>(), quads);
    return {hn::And(hn::BitCast(d16, quads), hn::Set(d16, 0xFF)),
            hn::BitCast(d16, hn::ShiftRight<8>(pairs))};
  }
  static HWY_INLINE Operand Signed(Ints quads) {
    const auto pairs = hn::BitCast(d16, quads);
    return {hn::ShiftRight<8>(hn::ShiftLeft<8>(pairs)), hn::ShiftRight<8>(pairs)};
  }
  HWY_INLINE void Add(const Operand& a, const Operand& b) {
    sum = hn::ReorderWidenMulAccumulate(di, a.even, b.even, sum, other);
    sum = hn::ReorderWidenMulAccumulate(di, a.odd, b.odd, sum, other);
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2
    auto raw = sum.raw;
    asm("" : "+v"(raw));  // Otherwise g++ regroups the additions, and runs out of registers.
    sum.raw = raw;
#endif
  }
  HWY_INLINE Ints Total() const { return hn::RearrangeToOddPlusEven(sum, other); }
  Ints sum, other;
};
#endif

#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2
// This one is in assembly, so that the target's other code still runs on a CPU without the
// instruction.
struct VnniDot {
  static constexpr int kRows = kMaxRows;
  HWY_INLINE VnniDot() : sum(hn::Zero(di)) {}
  using Operand = Ints;
  static HWY_INLINE Operand Unsigned(Ints quads) { return quads; }
  static HWY_INLINE Operand Signed(Ints quads) { return quads; }
  HWY_INLINE void Add(Operand a, Operand b) {
    auto raw = sum.raw;  // g++ keeps an array in memory if assembly names a part of it.
#if HWY_TARGET == HWY_AVX2
    asm("%{vex%} vpdpbusd %2, %1, %0" : "+x"(raw) : "x"(a.raw), "x"(b.raw));
#else
    asm("vpdpbusd %2, %1, %0" : "+v"(raw) : "v"(a.raw), "v"(b.raw));
#endif
    sum.raw = raw;
  }
  HWY_INLINE Ints Total() const { return sum; }
  Ints sum;
};
#endif

// The weights that come next are asked for a few bytes at each step, so that they arrive in time.
struct Lookahead {
  uintptr_t address, step;
};

// The quads that a tile multiplies: so many runs of them, with gaps between.
struct Runs {
  int64_t first, length, gap, count;
};

template <typename Dot, int kRows, int kVectors>
HWY_NOINLINE void SumTile(const Panel& p, const Pixel* pixels, const Runs& runs, int64_t column,
                          Lookahead& lookahead, Sums& sums) {
  const uint8_t* a[kRows];
  SCULL_UNROLLED for (int r = 0; r < kRows; ++r) a[r] = InRegister(p.image + pixels[r].window);
  const int64_t vector_bytes = kLanes == kStrip ? p.layout->strip_bytes : 4 * kLanes;
  const int8_t* b = p.strips + column / kStrip * p.layout->strip_bytes + column % kStrip * 4 +
                    (1 + runs.first) * kQuadBytes;
  const int32_t* at = p.quad_offsets + runs.first;
  Lookahead ahead = lookahead;
  Dot dots[kRows][kVectors];
  for (int64_t left = runs.count;; at += runs.gap, b += runs.gap * kQuadBytes) {
    const int32_t* const end = at + runs.length;
    do {
      // NOLINTNEXTLINE(performance-no-int-to-ptr): it may pass the filter's end.
      __builtin_prefetch(reinterpret_cast<const void*>(ahead.address += ahead.step), 0, 2);
      typename Dot::Operand weights[kVectors];
      SCULL_UNROLLED for (int v = 0; v < kVectors; ++v) {
        weights[v] = Dot::Signed(LoadInts(b + v * vector_bytes));
      }
      const int64_t offset = *at;
      SCULL_UNROLLED for (int r = 0; r < kRows; ++r) {
        int32_t quad = 0;
        std::memcpy(&quad, a[r] + offset, sizeof(quad));
        const typename Dot::Operand levels = Dot::Unsigned(hn::Set(di, quad));
        SCULL_UNROLLED for (int v = 0; v < kVectors; ++v) dots[r][v].Add(levels, weights[v]);
      }
      b += kQuadBytes;
    } while (++at != end);
    if (--left == 0) break;
  }
  SCULL_UNROLLED for (int r = 0; r < kRows; ++r) {
    SCULL_UNROLLED for (int v = 0; v < kVectors; ++v) {
      hn::Store(dots[r][v].Total(), di, sums[r] + column + v * kLanes);
    }
  }
  lookahead.address = ahead.address;
}

// It always sums kMaxRows pixels; those past `rows` repeat the last.
HWY_INLINE void SumDepthwise(const Panel& p, const Pixel* pixels, int64_t rows, Sums& sums) {
  const uint8_t* a[kMaxRows];
  SCULL_UNROLLED for (int r = 0; r < kMaxRows; ++r) {
    a[r] = InRegister(p.image + pixels[std::min<int64_t>(r, rows - 1)].window);
  }
  const int64_t taps = p.layout->quads, strip_bytes = p.layout->strip_bytes;
  for (int64_t column = 0; column < p.columns; column += kLanes) {
    const int8_t* b = p.strips + column / kStrip * strip_bytes + column % kStrip * 4;
    Ints totals[kMaxRows];
    SCULL_UNROLLED for (int r = 0; r < kMaxRows; ++r) totals[r] = hn::Zero(di);
    for (int64_t tap = 0; tap < taps; ++tap) {
      const Ints weights = LoadInts(b + (1 + tap) * kQuadBytes);
      const int64_t offset = p.quad_offsets[tap] + column;
      SCULL_UNROLLED for (int r = 0; r < kMaxRows; ++r) {
        const Ints levels = hn::PromoteTo(di, hn::LoadU(d8, a[r] + offset));
        totals[r] = hn::Add(totals[r], hn::Mul(levels, weights));
      }
    }
    SCULL_UNROLLED for (int r = 0; r < kMaxRows; ++r) hn::Store(totals[r], di, sums[r] + column);
  }
}

// The levels are in [0, 255].
HWY_INLINE Bytes RoundToBytes(Floats levels) {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3
  return Bytes{_mm512_maskz_cvtepi32_epi8(0xFFFF, _mm512_maskz_cvtps_epi32(0xFFFF, levels.raw))};
#else
  return hn::DemoteTo(d8, hn::NearestInt(levels));
#endif
}

HWY_INLINE Bytes FlipOf(DType dtype) { return hn::Set(d8, dtype == DType::kInt8 ? 0x80 : 0); }

enum class Holds : uint8_t { kNothing, kFloats, kBytes };

template <Holds kAddend, Holds kResult>
HWY_NOINLINE void Finish(const Panel& p, const Pixel* pixels, int64_t rows, const Sums& sums) {
  const Floats low = hn::Set(df, p.low), high = hn::Set(df, p.high);
  const Floats addend_factor = hn::Set(df, p.addend_factor);
  const Bytes addend_flip = FlipOf(p.addend_type), y_flip = FlipOf(p.y_type);
  // Local copies stay in registers, whereas a store of bytes might alias the fields.
  const void* const addends = p.addend;
  void* const results = p.y;
  dense::HWY_NAMESPACE::ForVectors(
      p.columns, [&](int64_t column, int64_t count) SCULL_INLINE_LAMBDA {
        const Ints start = hn::Load(di, p.starts + column);
        const Floats factor = hn::Load(df, p.factors + column),
                     offset = hn::Load(df, p.offsets + column);
        for (int64_t r = 0; r < rows; ++r) {
          const int64_t at = pixels[r].place + column;
          const Ints sum = hn::Add(start, hn::Load(di, sums[r] + column));
          Floats y = hn::MulAdd(hn::ConvertTo(df, sum), factor, offset);
          if constexpr (kAddend == Holds::kFloats) {
            y = hn::MulAdd(LoadUpTo(df, static_cast<const float*>(addends) + at, count),
                           addend_factor, y);
          } else if constexpr (kAddend == Holds::kBytes) {
            const Bytes bytes = LoadUpTo(d8, static_cast<const uint8_t*>(addends) + at, count);
            const Ints levels = hn::PromoteTo(di, hn::Xor(bytes, addend_flip));
            y = hn::MulAdd(hn::ConvertTo(df, levels), addend_factor, y);
          }
          if constexpr (kResult == Holds::kBytes) {
            const Bytes bytes = RoundToBytes(hn::Min(hn::Max(y, low), high));
            StoreUpTo(hn::Xor(bytes, y_flip), d8, static_cast<uint8_t*>(results) + at, count);
          } else {  // Keeps a NaN.
            y = hn::IfThenElse(hn::Le(y, low), low, hn::IfThenElse(hn::Gt(y, high), high, y));
            StoreUpTo(y, df, static_cast<float*>(results) + at, count);
          }
        }
      });
}

template <Holds kResult>
auto FinishFor(const Panel& p) {
  return p.addend == nullptr                ? Finish<Holds::kNothing, kResult>
         : p.addend_type == DType::kFloat32 ? Finish<Holds::kFloats, kResult>
                                            : Finish<Holds::kBytes, kResult>;
}

// Gives the quads that any of the pixels needs, and at least one. Where a pixel does not need a
// quad it reads padding, which adds nothing.
HWY_INLINE Runs RunsOf(const Panel& p, const Pixel* pixels, int64_t rows) {
  Taps taps = pixels[0].taps;
  for (int64_t r = 1; p.skips_taps && r < rows; ++r) {
    const Taps& own = pixels[r].taps;
    taps = {std::min(taps.top, own.top), std::max(taps.bottom, own.bottom),
            std::min(taps.left, own.left), std::max(taps.right, own.right)};
  }
  if (taps.top >= taps.bottom || taps.left >= taps.right) return {0, 1, 0, 1};
  const int64_t row = p.layout->row_quads, length = taps.right - taps.left,
                count = taps.bottom - taps.top;
  return length == row ? Runs{taps.top * row, count * row, 0, 1}
                       : Runs{taps.top * row + taps.left, length, row - length, count};
}

template <typename Dot>
void MultiplyBy(const Panel& p) {
  static constexpr auto kTiles = []<int... kIndex>(std::integer_sequence<int, kIndex...>) {
    return std::array{&SumTile<Dot, kIndex / kMaxVectors + 1, kIndex % kMaxVectors + 1>...};
  }(std::make_integer_sequence<int, Dot::kRows * kMaxVectors>());
  const auto finish =
      p.y_type == DType::kFloat32 ? FinishFor<Holds::kFloats>(p) : FinishFor<Holds::kBytes>(p);
  const bool depthwise = p.layout->depthwise;
  // Tiles of nearly equal height, since a low last one would wait for its own sums.
  const int64_t tiles = dense::DivideUp(p.pixel_count, depthwise ? kMaxRows : Dot::kRows);
  const int64_t height = p.pixel_count / tiles, taller = p.pixel_count % tiles;
  constexpr int64_t kTileColumns = kMaxVectors * kLanes;
  Lookahead ahead{
      reinterpret_cast<uintptr_t>(p.strips) + kPanel / kStrip * p.layout->strip_bytes,
      static_cast<uintptr_t>(std::min(dense::DivideUp(4 * kTileColumns, tiles), kQuadBytes))};
  alignas(64) Sums sums;
  const Pixel* pixels = p.pixels;
  for (int64_t tile = 0; tile < tiles; ++tile) {
    const int64_t rows = height + (tile < taller ? 1 : 0);
    if (depthwise) SumDepthwise(p, pixels, rows, sums);
    for (int64_t column = 0; !depthwise && column < p.columns; column += kTileColumns) {
      const int64_t vectors = dense::DivideUp(std::min(p.columns - column, kTileColumns), kLanes);
      kTiles[(rows - 1) * kMaxVectors + vectors - 1](p, pixels, RunsOf(p, pixels, rows), column,
                                                     ahead, sums);
    }
    finish(p, pixels, rows, sums);
    pixels += rows;
  }
}

void MultiplyOnTarget(const Panel& p) {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2
  if (UsesVnni(32 * kLanes)) return MultiplyBy<VnniDot>(p);
#endif
  MultiplyBy<PortableDot>(p);
}

}  // namespace
}  // namespace scull::cpu::int8::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace scull::cpu::int8 {

void Multiply(const Panel& panel) { SCULL_DISPATCH(MultiplyOnTarget)(panel); }

}  // namespace scull::cpu::int8
#endif
