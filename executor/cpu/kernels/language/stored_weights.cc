#include "scull/executor/cpu/kernels/language/stored_weights.h"

#include <algorithm>

#include "scull/executor/cpu/kernels/channels/epilogue.h"
#include "scull/executor/cpu/kernels/gemm/blocking.h"

#define HWY_TARGET_INCLUDE "scull/executor/cpu/kernels/language/stored_weights.cc"
#include "hwy/foreach_target.h"
#include "scull/executor/cpu/kernels/support/reals-inl.h"

HWY_BEFORE_NAMESPACE();
namespace scull::cpu::dense::HWY_NAMESPACE {
namespace {

constexpr int kBlockVectors = kWeightBlock / kLanes;
// The hardware's own prefetching stops at each page, which holds only a few rows.
constexpr int64_t kPrefetchedBytes = 4096, kLineBytes = 64;

using IntTag = hn::Rebind<int32_t, VectorTag>;
using ByteTag = hn::Rebind<uint8_t, VectorTag>;

// Gives the values of a matrix's blocks, which are numbered in row-major order.
template <WeightForm kForm>
class BlockReader {
 public:
  HWY_INLINE BlockReader(const void* codes, Reals scales, const float* levels)
      : bytes_(static_cast<const uint8_t*>(codes)), scales_(scales), levels_(levels) {}

  HWY_INLINE void Read(int64_t block, Vector (&values)[kBlockVectors]) const {
    const uint8_t* const from = bytes_ + block * kBlockBytes;
    if constexpr (kForm == WeightForm::kBFloat16) {
      SCULL_UNROLLED for (int i = 0; i < kBlockVectors; ++i) values[i] =
          LoadUpTo(d, reinterpret_cast<const BFloat16*>(from) + i * kLanes, kLanes);
    } else if constexpr (kForm == WeightForm::kFloat16) {
      SCULL_UNROLLED for (int i = 0; i < kBlockVectors; ++i) values[i] =
          Float16At(from, i * kLanes);
    } else if constexpr (kForm == WeightForm::kBlocks8) {
      const Vector scale = ScaleOf(block);
      SCULL_UNROLLED for (int i = 0; i < kBlockVectors; ++i) {
        const auto steps = hn::Sub(Codes(from + i * kLanes), hn::Set(IntTag(), 128));
        values[i] = hn::Mul(hn::ConvertTo(d, steps), scale);
      }
    } else {
      const Vector scale = ScaleOf(block);
      SCULL_UNROLLED for (int i = 0; i < kBlockVectors / 2; ++i) {
        const auto codes = Codes(from + i * kLanes);
        values[i] = Level(codes, scale);
        values[i + kBlockVectors / 2] = Level(hn::ShiftRight<4>(codes), scale);
      }
    }
  }

  // Asks for what follows these blocks at some distance.
  HWY_INLINE void PrefetchAfter(int64_t block, int64_t count) const {
    const auto ahead = reinterpret_cast<uintptr_t>(bytes_) + block * kBlockBytes + kPrefetchedBytes;
    for (int64_t at = 0; at < count * kBlockBytes; at += kLineBytes)
      __builtin_prefetch(
          reinterpret_cast<const void*>(ahead + at));  // NOLINT(performance-no-int-to-ptr)
  }

 private:
  static constexpr int64_t kBlockBytes = kForm == WeightForm::kBlocks4   ? kWeightBlock / 2
                                         : kForm == WeightForm::kBlocks8 ? kWeightBlock
                                                                         : kWeightBlock * 2;

  static HWY_INLINE hn::Vec<IntTag> Codes(const uint8_t* from) {
    return hn::PromoteTo(IntTag(), hn::LoadU(ByteTag(), from));
  }

  // Only x86's conversion keeps infinities and NaN in this version of Highway.
  static HWY_INLINE Vector Float16At(const uint8_t* from, int64_t first) {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2
    const hn::Rebind<hwy::float16_t, VectorTag> halves;
    return hn::PromoteTo(d,
                         hn::LoadU(halves, reinterpret_cast<const hwy::float16_t*>(from) + first));
#else
    HWY_ALIGN float lanes[kLanes];
    std::copy_n(reinterpret_cast<const Float16*>(from) + first, kLanes, lanes);
    return hn::Load(d, lanes);
#endif
  }

  HWY_INLINE Vector ScaleOf(int64_t block) const { return hn::Set(d, scales_[block]); }

  // Only the low four bits of each code count.
  HWY_INLINE Vector Level(hn::Vec<IntTag> codes, Vector scale) const {
#if HWY_TARGET == HWY_AVX3
    return Vector{_mm512_permutexvar_ps(codes.raw, hn::Mul(hn::LoadU(d, levels_), scale).raw)};
#elif HWY_TARGET == HWY_AVX2
    const __m256 low = _mm256_permutevar8x32_ps(_mm256_loadu_ps(levels_), codes.raw);
    const __m256 high = _mm256_permutevar8x32_ps(_mm256_loadu_ps(levels_ + kLanes), codes.raw);
    const __m256 is_high = hn::BitCast(d, hn::ShiftLeft<28>(codes)).raw;
    return hn::Mul(Vector{_mm256_blendv_ps(low, high, is_high)}, scale);
#else
    return hn::Mul(hn::GatherIndex(d, levels_, hn::And(codes, hn::Set(IntTag(), 15))), scale);
#endif
  }

  const uint8_t* bytes_;
  Reals scales_;
  const float* levels_;
};

template <typename F>
HWY_INLINE void WithReader(WeightForm form, const void* codes, Reals scales, const float* levels,
                           const F& body) {
  using enum WeightForm;
  if (form == kBFloat16) return body(BlockReader<kBFloat16>(codes, scales, levels));
  if (form == kFloat16) return body(BlockReader<kFloat16>(codes, scales, levels));
  if (form == kBlocks8) return body(BlockReader<kBlocks8>(codes, scales, levels));
  body(BlockReader<kBlocks4>(codes, scales, levels));
}

void ExpandOnTarget(WeightForm form, Range blocks, const void* codes, Reals scales,
                    const float* levels, MutableReals to) {
  WithReader(form, codes, scales, levels, [&](const auto& reader) SCULL_INLINE_LAMBDA {
    for (int64_t block = blocks.begin; block < blocks.end; ++block) {
      Vector values[kBlockVectors];
      reader.Read(block, values);
      SCULL_UNROLLED for (int i = 0; i < kBlockVectors; ++i)
          StoreUpTo(values[i], d, to + (block * kWeightBlock + i * kLanes), kLanes);
    }
  });
}

// Each result is one vector of sums in the order of the depth, whatever tile it falls in.
template <int kRows, int kColumns, typename Reader>
HWY_NOINLINE void MultiplyTile(const ThinProductSpec& spec, const Reader reader, const float* x,
                               int64_t first_column, float* y) {
  const int64_t blocks = spec.depth / kWeightBlock;
  Vector sums[kRows][kColumns];
  SCULL_UNROLLED for (auto& row : sums) {
    SCULL_UNROLLED for (Vector& sum : row) sum = hn::Zero(d);
  }
  for (int64_t block = 0; block < blocks; ++block) {
    reader.PrefetchAfter(first_column * blocks + block * kColumns, kColumns);
    SCULL_UNROLLED for (int column = 0; column < kColumns; ++column) {
      Vector values[kBlockVectors];
      reader.Read((first_column + column) * blocks + block, values);
      SCULL_UNROLLED for (int row = 0; row < kRows; ++row) {
        const float* factors = x + row * spec.x_stride + block * kWeightBlock;
        SCULL_UNROLLED for (int i = 0; i < kBlockVectors; ++i) sums[row][column] =
            hn::MulAdd(values[i], hn::LoadU(d, factors + i * kLanes), sums[row][column]);
      }
    }
  }
  SCULL_UNROLLED for (int row = 0; row < kRows; ++row) {
    SCULL_UNROLLED for (int column = 0; column < kColumns; ++column)
        y[row * spec.columns + first_column + column] =
            hn::GetLane(hn::SumOfLanes(d, sums[row][column]));
  }
}

template <int kColumns, typename Reader>
HWY_INLINE void MultiplyColumns(const ThinProductSpec& spec, const Reader& reader, const float* x,
                                int64_t column, float* y) {
  constexpr int kMostRows = kLanes == 16 ? 4 : 2;  // The sums must stay in registers.
  int64_t row = 0;
  for (; row + kMostRows <= spec.rows; row += kMostRows)
    MultiplyTile<kMostRows, kColumns>(spec, reader, x + row * spec.x_stride, column,
                                      y + row * spec.columns);
  for (; row < spec.rows; ++row)
    MultiplyTile<1, kColumns>(spec, reader, x + row * spec.x_stride, column,
                              y + row * spec.columns);
}

void MultiplyOnTarget(const ThinProductSpec& spec, Range columns, const float* x,
                      const void* weights, Reals scales, const float* levels, float* y) {
  constexpr int kTileColumns = 4;
  WithReader(spec.form, weights, scales, levels, [&](const auto& reader) SCULL_INLINE_LAMBDA {
    int64_t column = columns.begin;
    for (; column + kTileColumns <= columns.end; column += kTileColumns)
      MultiplyColumns<kTileColumns>(spec, reader, x, column, y);
    for (; column < columns.end; ++column)
      for (int64_t row = 0; row < spec.rows; ++row)
        MultiplyTile<1, 1>(spec, reader, x + row * spec.x_stride, column, y + row * spec.columns);
  });
}

}  // namespace
}  // namespace scull::cpu::dense::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace scull::cpu {

// A rough time for one element of the weights, which decides only how the work is shared.
constexpr double kWeightNanoseconds = 0.04;

void ExpandWeights(const ExpandSpec& spec, const void* codes, Reals scales, const float* levels,
                   MutableReals weights, const Workspace& work) {
  ForRanges(work.parallel, spec.rows * spec.columns / kWeightBlock,
            2 * kWeightNanoseconds * kWeightBlock, [&](int64_t begin, int64_t end, int) {
              SCULL_DISPATCH(ExpandOnTarget)(spec.form, {begin, end}, codes, scales, levels,
                                             weights);
            });
}

void ThinProduct(const ThinProductSpec& spec, const float* x, const void* weights,
                 const float* bias, const float* addend, Reals scales, const float* levels,
                 float* y, const Workspace& work) {
  using dense::kStrip;
  const FusedOperands operands{.result = y, .addend = addend};
  const dense::MomentParts no_moments;
  const dense::Epilogue epilogue(spec.fusion, operands, spec.columns, no_moments, work);
  const double strip_nanoseconds = kWeightNanoseconds * static_cast<double>(kStrip * spec.depth);
  ForRanges(work.parallel, dense::DivideUp(spec.columns, kStrip), strip_nanoseconds,
            [&](int64_t begin, int64_t end, int) {
              const dense::Range columns{begin * kStrip, std::min(end * kStrip, spec.columns)};
              SCULL_DISPATCH(MultiplyOnTarget)(spec, columns, x, weights, scales, levels, y);
              for (int64_t row = 0; bias != nullptr && row < spec.rows; ++row) {
                for (int64_t column = columns.begin; column < columns.end; ++column)
                  y[row * spec.columns + column] += bias[column];
              }
              epilogue.Apply({0, spec.rows}, columns, 0);
            });
}

}  // namespace scull::cpu
#endif
