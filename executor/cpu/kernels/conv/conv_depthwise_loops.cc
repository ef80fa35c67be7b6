#include "scull/executor/cpu/kernels/conv/conv_depthwise_loops.h"

#include <algorithm>

#define HWY_TARGET_INCLUDE "scull/executor/cpu/kernels/conv/conv_depthwise_loops.cc"
#include "hwy/foreach_target.h"
#include "scull/executor/cpu/kernels/support/reals-inl.h"

HWY_BEFORE_NAMESPACE();
namespace scull::cpu::dense::HWY_NAMESPACE {
namespace {

// Each source vector is loaded once for all the taps of a run that read it. A kStride of 0 is any.
// Only a block that is kAtEdge may reach outside the source.
template <int kWidth, int kStride, int kPixels, bool kAtEdge>
HWY_NOINLINE void Pixels(const DepthwiseRow& given, int64_t first) {
  const DepthwiseRow row = given;
  const int64_t step = row.source_pixel * (kStride == 0 ? row.stride : 1);
  constexpr int kStep = std::max(kStride, 1), kSources = (kPixels - 1) * kStep + kWidth;
  uint32_t inside = 0;  // A bit for each of the block's sources.
  for (int at = 0; kAtEdge && at < kSources; ++at) {
    const int64_t position = first * row.stride + at * (kStride == 0 ? row.stride : 1);
    inside |= uint32_t{position >= row.first_source && position < row.end_source} << at;
  }
  ForVectors(row.channels, [&](int64_t channel, int64_t count) SCULL_INLINE_LAMBDA {
    Vector sums[kPixels];
    const Vector start = row.bias ? LoadUpTo(d, row.bias + channel, count) : hn::Zero(d);
    SCULL_UNROLLED for (Vector& sum : sums) sum = start;
    for (int64_t run = 0; run < row.runs; ++run) {
      Vector weights[kWidth];
      SCULL_UNROLLED for (int tap = 0; tap < kWidth; ++tap) {
        weights[tap] =
            hn::Load(d, row.weights + row.weight_runs[run] + tap * row.weight_step + channel);
      }
      const float* source =
          row.source + row.source_runs[run] + first * row.stride * row.source_pixel + channel;
      SCULL_UNROLLED for (int at = 0; at < kSources; ++at) {
        const bool exists = !kAtEdge || (inside >> at & 1) != 0;
        const Vector value = InRegister(exists ? hn::LoadU(d, source) : hn::Zero(d));
        source = InRegister(source + step);
        SCULL_UNROLLED for (int tap = 0; tap < kWidth; ++tap) {
          if (at >= tap && (at - tap) % kStep == 0 && (at - tap) / kStep < kPixels)
            sums[(at - tap) / kStep] = hn::MulAdd(value, weights[tap], sums[(at - tap) / kStep]);
        }
      }
    }
    if (row.relu) {
      SCULL_UNROLLED for (Vector& sum : sums) sum = Relu(sum);
    }
    WithType(row.target, [&](auto* target) SCULL_INLINE_LAMBDA {
      target += first * row.target_pixel + channel;
      SCULL_UNROLLED for (const Vector& sum : sums) {
        StoreUpTo(sum, d, target, count);
        target = InRegister(target + row.target_pixel);
      }
    });
  });
}

template <int kWidth, int kStride, int kPixels>
void Block(const DepthwiseRow& row, int64_t first) {
  const bool is_inside = first * row.stride >= row.first_source &&
                         (first + kPixels - 1) * row.stride + kWidth <= row.end_source;
  is_inside ? Pixels<kWidth, kStride, kPixels, false>(row, first)
            : Pixels<kWidth, kStride, kPixels, true>(row, first);
}

// The last block overlaps the one before it.
template <int kWidth, int kStride>
void Row(const DepthwiseRow& row) {
  constexpr int kLong = 7, kShort = 3;
  int64_t first = 0;
  while (row.pixels >= kLong && row.pixels - first > kShort) {
    first = std::min(first, row.pixels - kLong);
    Block<kWidth, kStride, kLong>(row, first);
    first += kLong;
  }
  for (; row.pixels >= kShort && first < row.pixels; first += kShort)
    Block<kWidth, kStride, kShort>(row, std::min(first, row.pixels - kShort));
  for (; first < row.pixels; ++first) Block<kWidth, kStride, 1>(row, first);
}

void RowOnTarget(const DepthwiseRow& row) {
  const bool skips = row.stride == 2;
  if (row.width == 1) return Row<1, 0>(row);
  if (row.width == 2) return Row<2, 1>(row);
  if (row.width == 3) return skips ? Row<3, 2>(row) : Row<3, 1>(row);
  if (row.width == 5) return skips ? Row<5, 2>(row) : Row<5, 1>(row);
  skips ? Row<7, 2>(row) : Row<7, 1>(row);
}

}  // namespace
}  // namespace scull::cpu::dense::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace scull::cpu::dense {

void Multiply(const DepthwiseRow& row) { SCULL_DISPATCH(RowOnTarget)(row); }

}  // namespace scull::cpu::dense
#endif
