#include "scull/executor/cpu/kernels/channels/channels.h"

#include <algorithm>
#include <type_traits>

#define HWY_TARGET_INCLUDE "scull/executor/cpu/kernels/channels/channels.cc"
#include "hwy/foreach_target.h"
#include "scull/executor/cpu/kernels/channels/fused_operands-inl.h"

HWY_BEFORE_NAMESPACE();
namespace scull::cpu::dense::HWY_NAMESPACE {
namespace {

// Calls `visit(row, rows, channel, lanes)`, with the rows as a constant. Taking several at a time
// spares loading each channel's numbers and sums for every row, and still reads memory in order.
template <typename F>
HWY_INLINE void ForBlocks(int64_t rows, int64_t width, const F& visit) {
  constexpr int kRows = 4;
  int64_t row = 0;
  for (; row + kRows <= rows; row += kRows) {
    ForVectors(width, [&](int64_t channel, int64_t count) SCULL_INLINE_LAMBDA {
      visit(row, std::integral_constant<int, kRows>(), channel, count);
    });
  }
  for (; row < rows; ++row) {
    ForVectors(width, [&](int64_t channel, int64_t count) SCULL_INLINE_LAMBDA {
      visit(row, std::integral_constant<int, 1>(), channel, count);
    });
  }
}

// The hardware's own prefetcher loses track of several rows that are read in turns.
HWY_INLINE Vector LoadAndPrefetch(const float* from, int64_t count) {
  constexpr uintptr_t kBytesAhead = 4096;
  __builtin_prefetch(reinterpret_cast<const void*>(reinterpret_cast<uintptr_t>(from) + kBytesAhead),
                     0, 2);
  return LoadUpTo(d, from, count);
}

template <bool kNormalizes, bool kAdds, bool kRelu>
HWY_NOINLINE void Transform(const Rows x, const Normalization normalization, const float* addend,
                            float* y, int64_t y_stride) {
  ForBlocks(x.count, x.width,
            [&](int64_t row, auto rows, int64_t channel, int64_t count) SCULL_INLINE_LAMBDA {
              Vector values[decltype(rows)::value];
              SCULL_UNROLLED for (int r = 0; r < decltype(rows)::value; ++r) values[r] =
                  LoadAndPrefetch(x.data + (row + r) * x.stride + channel, count);
              if constexpr (kNormalizes) {
                const VectorNormalization normalized(normalization, channel, count);
                SCULL_UNROLLED for (int r = 0; r < decltype(rows)::value; ++r) values[r] =
                    normalized(values[r]);
              }
              SCULL_UNROLLED for (int r = 0; r < decltype(rows)::value; ++r) {
                const int64_t at = (row + r) * y_stride + channel;
                if constexpr (kAdds)
                  values[r] = hn::Add(values[r], LoadUpTo(d, addend + at, count));
                StoreUpTo(kRelu ? Relu(values[r]) : values[r], d, y + at, count);
              }
            });
}

// The addend has y's stride. A normalization with no mean may still have a ReLU.
void TransformOnTarget(const Rows& x, const Normalization& normalization, const float* addend,
                       float* y, int64_t y_stride) {
  constexpr decltype(&Transform<false, false, false>) kLoops[] = {
      Transform<false, false, false>, Transform<false, false, true>, Transform<false, true, false>,
      Transform<false, true, true>,   Transform<true, false, false>, Transform<true, false, true>,
      Transform<true, true, false>,   Transform<true, true, true>};
  Rows rows = x;
  if (!normalization.mean && x.stride == x.width && y_stride == x.width)
    rows = {x.data, 1, x.count * x.width, 0};
  kLoops[(normalization.mean ? 4 : 0) + (addend ? 2 : 0) + (normalization.relu ? 1 : 0)](
      rows, normalization, addend, y, y_stride);
}

HWY_INLINE void AddDifferences(const Rows x, float* sums, int64_t stride) {
  float *counts = sums, *origins = sums + stride, *plain = sums + 2 * stride,
        *squares = sums + 3 * stride;
  ForVectors(x.width, [&](int64_t channel, int64_t count) SCULL_INLINE_LAMBDA {
    if (counts[channel] == 0) hn::Store(LoadUpTo(d, x.data + channel, count), d, origins + channel);
    hn::Store(hn::Add(hn::Load(d, counts + channel), hn::Set(d, static_cast<float>(x.count))), d,
              counts + channel);
  });
  ForBlocks(x.count, x.width,
            [&](int64_t row, auto rows, int64_t channel, int64_t count) SCULL_INLINE_LAMBDA {
              const Vector origin = hn::Load(d, origins + channel);
              Vector sum = hn::Sub(LoadUpTo(d, x.data + row * x.stride + channel, count), origin),
                     square = hn::Mul(sum, sum);
              SCULL_UNROLLED for (int r = 1; r < decltype(rows)::value; ++r) {
                const Vector difference =
                    hn::Sub(LoadUpTo(d, x.data + (row + r) * x.stride + channel, count), origin);
                sum = hn::Add(sum, difference);
                square = hn::MulAdd(difference, difference, square);
              }
              hn::Store(hn::Add(sum, hn::Load(d, plain + channel)), d, plain + channel);
              hn::Store(hn::Add(square, hn::Load(d, squares + channel)), d, squares + channel);
            });
}

// Moves the origin of sums over `count` rows to their mean.
HWY_INLINE void Recenter(int64_t width, float count, float* sums, int64_t stride) {
  float *origins = sums + stride, *plain = sums + 2 * stride, *squares = sums + 3 * stride;
  for (int64_t at = 0; at < width; at += kLanes) {
    const Vector origin = hn::Load(d, origins + at), sum = hn::Load(d, plain + at);
    const Vector mean = hn::MulAdd(sum, hn::Set(d, 1 / count), origin),
                 move = hn::Sub(mean, origin);
    const Vector rest = hn::NegMulAdd(move, hn::Set(d, count), sum);
    hn::Store(mean, d, origins + at);
    hn::Store(rest, d, plain + at);
    hn::Store(hn::NegMulAdd(move, hn::Add(sum, rest), hn::Load(d, squares + at)), d, squares + at);
  }
}

// The origin moves to the mean when a part has seen 16 rows, then 64, and so on.
void AddMomentsOnTarget(const Rows& x, float* sums, int64_t stride) {
  const auto seen = static_cast<int64_t>(sums[0]);
  for (int64_t row = 0, limit = 16; row < x.count; limit *= 4) {
    const int64_t end = std::min(x.count, limit - seen);
    if (end <= row) continue;
    AddDifferences({x.data + row * x.stride, end - row, x.width, x.stride}, sums, stride);
    if (seen + end == limit) Recenter(x.width, static_cast<float>(limit), sums, stride);
    row = end;
  }
}

// Calls `visit(at, x - mean, dy, scale)` for some rows of one vector of channels, with dy at 0
// where the ReLU is.
template <bool kRelu, int kRows, typename F>
HWY_INLINE void ForGradients(const Rows& x, const float* dy, const Normalization& all, int64_t row,
                             int64_t channel, int64_t count, const F& visit) {
  const VectorNormalization normalized({all.mean, all.scale, kRelu ? all.shift : all.mean}, channel,
                                       count);
  SCULL_UNROLLED for (int r = 0; r < kRows; ++r) {
    const int64_t at = (row + r) * x.stride + channel;
    const Vector value = LoadAndPrefetch(x.data + at, count),
                 gradient = LoadAndPrefetch(dy + at, count);
    visit(at, hn::Sub(value, normalized.mean),
          kRelu ? hn::IfThenElseZero(hn::Gt(normalized(value), hn::Zero(d)), gradient) : gradient,
          normalized.scale);
  }
}

template <bool kRelu>
HWY_NOINLINE void SumGradients(const Rows x, const float* dy, const Normalization normalization,
                               float* sums, int64_t stride) {
  ForBlocks(x.count, x.width,
            [&](int64_t row, auto rows, int64_t channel, int64_t count) SCULL_INLINE_LAMBDA {
              Vector plain = hn::Zero(d), weighted = hn::Zero(d);
              ForGradients<kRelu, rows>(x, dy, normalization, row, channel, count,
                                        [&](int64_t, Vector centered, Vector gradient, Vector)
                                            SCULL_INLINE_LAMBDA {
                                              plain = hn::Add(plain, gradient);
                                              weighted = hn::MulAdd(gradient, centered, weighted);
                                            });
              hn::Store(hn::Add(plain, hn::Load(d, sums + channel)), d, sums + channel);
              hn::Store(hn::Add(weighted, hn::Load(d, sums + stride + channel)), d,
                        sums + stride + channel);
            });
}

template <bool kRelu>
HWY_NOINLINE void Gradients(const Rows x, const float* dy, const Normalization normalization,
                            const float* slopes, const float* offsets, float* dx) {
  ForBlocks(
      x.count, x.width,
      [&](int64_t row, auto rows, int64_t channel, int64_t count) SCULL_INLINE_LAMBDA {
        const Vector slope = hn::Load(d, slopes + channel), offset = hn::Load(d, offsets + channel);
        ForGradients<kRelu, rows>(
            x, dy, normalization, row, channel, count,
            [&](int64_t at, Vector centered, Vector gradient, Vector scale) SCULL_INLINE_LAMBDA {
              StoreUpTo(hn::MulSub(gradient, scale, hn::MulAdd(centered, slope, offset)), d,
                        dx + at, count);
            });
      });
}

void SumGradientsOnTarget(const Rows& x, const float* dy, const Normalization& normalization,
                          float* sums, int64_t stride) {
  (normalization.relu ? SumGradients<true> : SumGradients<false>)(x, dy, normalization, sums,
                                                                  stride);
}

void GradientsOnTarget(const Rows& x, const float* dy, const Normalization& normalization,
                       const float* slope, const float* offset, float* dx) {
  (normalization.relu ? Gradients<true> : Gradients<false>)(x, dy, normalization, slope, offset,
                                                            dx);
}

}  // namespace
}  // namespace scull::cpu::dense::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace scull::cpu::dense {

void CopyRows(const Rows& from, const Normalization& normalization, float* to, int64_t to_stride,
              const float* addend) {
  SCULL_DISPATCH(TransformOnTarget)(from, normalization, addend, to, to_stride);
}

void SumGradientRows(const Rows& x, const float* dy, const Normalization& normalization,
                     float* sums, int64_t stride) {
  SCULL_DISPATCH(SumGradientsOnTarget)(x, dy, normalization, sums, stride);
}

void GradientRows(const Rows& x, const float* dy, const Normalization& normalization,
                  const float* slope, const float* offset, float* dx) {
  SCULL_DISPATCH(GradientsOnTarget)(x, dy, normalization, slope, offset, dx);
}

void MomentParts::Clear(const Workspace& work) const {
  std::fill_n(ScratchLayout().Get(work, sums_), parts_ * kSums * stride_, 0.0F);
}

void MomentParts::Add(int64_t part, int64_t first_channel, const Rows& rows,
                      const Workspace& work) const {
  float* sums = ScratchLayout().Get(work, sums_) + part * kSums * stride_ + first_channel;
  SCULL_DISPATCH(AddMomentsOnTarget)(rows, sums, stride_);
}

// In float64, every part's sums move to the first part's origin without loss.
void MomentParts::Finish(float* mean, float* variance, const Workspace& work) const {
  const float* sums = ScratchLayout().Get(work, sums_);
  for (int64_t first = 0; first < channels_; first += kStrip) {
    double total[kStrip] = {}, plain[kStrip] = {}, squares[kStrip] = {};
    const float* origin = sums + stride_ + first;
    for (int64_t part = 0; part < parts_; ++part) {
      const float* own = sums + part * kSums * stride_ + first;
      for (int64_t i = 0; i < kStrip; ++i) {
        const double count = own[i], moved = double{own[stride_ + i]} - origin[i],
                     sum = own[2 * stride_ + i];
        total[i] += count;
        plain[i] += sum + count * moved;
        squares[i] += own[3 * stride_ + i] + moved * (2 * sum + count * moved);
      }
    }
    for (int64_t i = 0; i < std::min(kStrip, channels_ - first); ++i) {
      const double offset = plain[i] / total[i];
      mean[first + i] = static_cast<float>(origin[i] + offset);
      variance[first + i] =
          static_cast<float>(std::max(squares[i] / total[i] - offset * offset, 0.0));
    }
  }
}

void Epilogue::Apply(Range pixels, Range channels, int64_t part) const {
  const int64_t first = pixels.begin * channels_ + channels.begin;
  const Rows block{operands_.result + first, pixels.size(), channels.size(), channels_};
  if (fusion_.addend || fusion_.relu)
    CopyRows(block, {.relu = fusion_.relu}, operands_.result + first, channels_,
             fusion_.addend ? operands_.addend + first : nullptr);
  if (fusion_.moments) moments_.Add(part, channels.begin, block, work_);
}

}  // namespace scull::cpu::dense
#endif
