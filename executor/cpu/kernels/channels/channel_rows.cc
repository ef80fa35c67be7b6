#include "scull/executor/cpu/kernels/channels/channel_rows.h"

#include <algorithm>

#define HWY_TARGET_INCLUDE "scull/executor/cpu/kernels/channels/channel_rows.cc"
#include "hwy/foreach_target.h"
// Compiled once for each target.
#include "scull/executor/cpu/kernels/channels/activations-inl.h"
#include "scull/executor/cpu/kernels/channels/fused_operands-inl.h"
#include "scull/executor/cpu/kernels/support/reals-inl.h"

HWY_BEFORE_NAMESPACE();
namespace scull::cpu::dense::HWY_NAMESPACE {
namespace {

// One vector of channels in a few rows. A loop loads each channel's numbers once for a block, but
// still reads memory in order.
//
// Most loops below are templates over their pointers, and over whether the activation is at most a
// ReLU. They do so little for each vector that asking for the types would count, so they are
// compiled for the usual cases. In any other the pointers are Reals, which are asked once a block.
template <int kRowCount>
struct Block {
  static constexpr int kRows = kRowCount;
  using Values = Vector[kRows];

  template <typename In>
  HWY_INLINE void Load(In from, int64_t stride, Values& values) const {
    // The hardware's own prefetcher loses track of several rows that are read in turns.
    constexpr uintptr_t kBytesAhead = 4096;
    WithType(from, [&](const auto* data) SCULL_INLINE_LAMBDA {
      SCULL_UNROLLED for (int r = 0; r < kRows; ++r) {
        const auto* at = data + (row + r) * stride + channel;
        __builtin_prefetch(
            reinterpret_cast<const void*>(reinterpret_cast<uintptr_t>(at) + kBytesAhead), 0, 2);
        values[r] = LoadUpTo(d, at, lanes);
      }
    });
  }

  template <typename Out>
  HWY_INLINE void Store(const Values& values, Out to, int64_t stride) const {
    WithType(to, [&](auto* data) SCULL_INLINE_LAMBDA {
      SCULL_UNROLLED for (int r = 0; r < kRows; ++r)
          StoreUpTo(values[r], d, data + (row + r) * stride + channel, lanes);
    });
  }

  // Applies all but the activation.
  HWY_INLINE void Normalize(const Normalization& normalization, Values& values) const {
    if (normalization.mean == nullptr) return;
    const VectorNormalization normalized(normalization, channel, lanes);
    SCULL_UNROLLED for (Vector& value : values) value = normalized(value);
  }

  int64_t row, channel, lanes;
};

// Calls `visit(block)` for the blocks that cover the rows.
template <typename F>
HWY_INLINE void ForBlocks(int64_t rows, int64_t width, const F& visit) {
  constexpr int kRows = 4;
  int64_t row = 0;
  for (; row + kRows <= rows; row += kRows) {
    ForVectors(width, [&](int64_t channel, int64_t lanes)
                          SCULL_INLINE_LAMBDA { visit(Block<kRows>{row, channel, lanes}); });
  }
  for (; row < rows; ++row) {
    for (int64_t channel = 0; channel < width; channel += kLanes)
      visit(Block<1>{row, channel, width - channel});
  }
}

bool IsAtMostRelu(const Normalization& normalization) {
  return normalization.activation == Activation::kNone ||
         normalization.activation == Activation::kRelu;
}

// Calls `body(only_relu, pointers...)`. The pointers are typed if all have one type, and are
// otherwise the Reals themselves. The first argument's type says whether the activation is sure to
// be at most a ReLU.
template <typename F, typename... Voids>
HWY_INLINE void WithUsualTypes(const Normalization& normalization, const F& body,
                               BasicReals<Voids>... reals) {
  const auto with = [&](auto... pointers) SCULL_INLINE_LAMBDA {
    IsAtMostRelu(normalization) ? body(std::true_type(), pointers...)
                                : body(std::false_type(), pointers...);
  };
  if ((reals.narrow && ...)) return with(reals.halves()...);
  if (!(reals.narrow || ...)) return with(reals.floats()...);
  body(std::false_type(), reals...);
}

template <bool kOnlyRelu, typename In, typename Out>
HWY_NOINLINE void Copy(const Rows x, const In from, const Normalization normalization, const Out to,
                       int64_t to_stride, const Reals addend) {
  constexpr bool kIsTyped = std::is_pointer_v<In>;
  ForBlocks(x.count, x.width, [&]<int kRows>(Block<kRows> block) SCULL_INLINE_LAMBDA {
    Vector values[kRows], others[kRows];
    block.Load(from, x.stride, values);
    block.Normalize(normalization, values);
    if (!kIsTyped && addend) {
      block.Load(addend, to_stride, others);
      SCULL_UNROLLED for (int r = 0; r < kRows; ++r) values[r] = hn::Add(values[r], others[r]);
    }
    Activate<kOnlyRelu>(normalization.activation, values);
    block.Store(values, to, to_stride);
  });
}

void CopyOnTarget(const Rows& x, const Normalization& normalization, MutableReals to,
                  int64_t to_stride, Reals addend) {
  if (addend) return Copy<false>(x, x.data, normalization, to, to_stride, addend);
  WithType(x.data, [&](const auto* from) SCULL_INLINE_LAMBDA {
    WithType(to, [&](auto* typed) SCULL_INLINE_LAMBDA {
      IsAtMostRelu(normalization) ? Copy<true>(x, from, normalization, typed, to_stride, {})
                                  : Copy<false>(x, from, normalization, typed, to_stride, {});
    });
  });
}

void PullBackOnTarget(const Rows dy, Activation activation, const Reals x, const MutableReals to,
                      int64_t to_stride) {
  ForBlocks(dy.count, dy.width, [&]<int kRows>(Block<kRows> block) SCULL_INLINE_LAMBDA {
    Vector inputs[kRows], gradients[kRows];
    block.Load(x, to_stride, inputs);
    block.Load(dy.data, dy.stride, gradients);
    PullBack</*kOnlyRelu=*/false>(activation, inputs, gradients);
    block.Store(gradients, to, to_stride);
  });
}

// An `odd` that is null stands for zeros.
template <bool kOnlyRelu, typename In>
HWY_NOINLINE void Pair(const Rows even, const In first, const In odd,
                       const Normalization normalization, const WordRows to) {
  ForBlocks(even.count, even.width, [&]<int kRows>(Block<kRows> block) SCULL_INLINE_LAMBDA {
    Vector firsts[kRows], seconds[kRows];
    const auto read = [&](In from, Vector(&values)[kRows]) SCULL_INLINE_LAMBDA {
      block.Load(from, even.stride, values);
      block.Normalize(normalization, values);
      Activate<kOnlyRelu>(normalization.activation, values);
    };
    read(first, firsts);
    SCULL_UNROLLED for (Vector& second : seconds) second = hn::Zero(d);
    if (odd) read(odd, seconds);
    float* words = to.data + block.channel / kStrip * to.strip + block.channel % kStrip;
    SCULL_UNROLLED for (int r = 0; r < kRows; ++r)
        StoreUpTo(Paired(firsts[r], seconds[r]), d, words + (block.row + r) * to.row, block.lanes);
  });
}

void PairOnTarget(const Rows& even, Reals odd, const Normalization& normalization,
                  const WordRows& to) {
  const auto pair = [&](auto only_relu, auto first, auto second) SCULL_INLINE_LAMBDA {
    Pair<only_relu>(even, first, second, normalization, to);
  };
  WithUsualTypes(normalization, pair, even.data, Reals(odd.data, even.data.narrow));
}

template <typename T>
HWY_NOINLINE void AddDifferences(const Rows x, const T* from, float* sums, int64_t stride) {
  float *counts = sums, *origins = sums + stride, *plain = sums + 2 * stride,
        *squares = sums + 3 * stride;
  for (int64_t at = 0; at < x.width; at += kLanes) {
    if (counts[at] == 0) hn::Store(LoadUpTo(d, x.data + at, x.width - at), d, origins + at);
    hn::Store(hn::Add(hn::Load(d, counts + at), Set(static_cast<float>(x.count))), d, counts + at);
  }
  ForBlocks(x.count, x.width, [&]<int kRows>(Block<kRows> block) SCULL_INLINE_LAMBDA {
    const int64_t at = block.channel;
    Vector values[kRows];
    block.Load(from, x.stride, values);
    const Vector origin = hn::Load(d, origins + at);
    Vector sum = hn::Sub(values[0], origin), square = hn::Mul(sum, sum);
    SCULL_UNROLLED for (int r = 1; r < kRows; ++r) {
      const Vector difference = hn::Sub(values[r], origin);
      sum = hn::Add(sum, difference);
      square = hn::MulAdd(difference, difference, square);
    }
    hn::Store(hn::Add(sum, hn::Load(d, plain + at)), d, plain + at);
    hn::Store(hn::Add(square, hn::Load(d, squares + at)), d, squares + at);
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
    const Rows run{x.data + row * x.stride, end - row, x.width, x.stride};
    WithType(run.data, [&](const auto* from)
                           SCULL_INLINE_LAMBDA { AddDifferences(run, from, sums, stride); });
    if (seen + end == limit) Recenter(x.width, static_cast<float>(limit), sums, stride);
    row = end;
  }
}

// Loads a block's x - mean, and its dy as it is before the activation.
template <bool kOnlyRelu, int kRows, typename In>
HWY_INLINE void LoadGradients(Block<kRows> block, In x, In dy, int64_t stride,
                              const Normalization& normalization, Vector (&centered)[kRows],
                              Vector (&gradients)[kRows]) {
  Vector inputs[kRows];
  block.Load(x, stride, inputs);
  block.Load(dy, stride, gradients);
  const Vector mean = LoadUpTo(d, normalization.mean + block.channel, block.lanes);
  SCULL_UNROLLED for (int r = 0; r < kRows; ++r) centered[r] = hn::Sub(inputs[r], mean);
  if (normalization.activation == Activation::kNone) return;
  block.Normalize(normalization, inputs);
  PullBack<kOnlyRelu>(normalization.activation, inputs, gradients);
}

template <bool kOnlyRelu, typename In>
HWY_NOINLINE void SumGradients(const Rows x, const In from, const In dy,
                               const Normalization normalization, float* sums, int64_t stride) {
  ForBlocks(x.count, x.width, [&]<int kRows>(Block<kRows> block) SCULL_INLINE_LAMBDA {
    Vector centered[kRows], gradients[kRows], plain = hn::Zero(d), weighted = hn::Zero(d);
    LoadGradients<kOnlyRelu>(block, from, dy, x.stride, normalization, centered, gradients);
    SCULL_UNROLLED for (int r = 0; r < kRows; ++r) {
      plain = hn::Add(plain, gradients[r]);
      weighted = hn::MulAdd(gradients[r], centered[r], weighted);
    }
    float* own = sums + block.channel;
    hn::Store(hn::Add(plain, hn::Load(d, own)), d, own);
    hn::Store(hn::Add(weighted, hn::Load(d, own + stride)), d, own + stride);
  });
}

template <bool kOnlyRelu, typename In, typename Out>
HWY_NOINLINE void Gradients(const Rows x, const In from, const In dy,
                            const Normalization normalization, const float* slopes,
                            const float* offsets, const Out dx) {
  ForBlocks(x.count, x.width, [&]<int kRows>(Block<kRows> block) SCULL_INLINE_LAMBDA {
    Vector centered[kRows], gradients[kRows];
    LoadGradients<kOnlyRelu>(block, from, dy, x.stride, normalization, centered, gradients);
    const Vector scale = LoadUpTo(d, normalization.scale + block.channel, block.lanes),
                 slope = hn::Load(d, slopes + block.channel),
                 offset = hn::Load(d, offsets + block.channel);
    SCULL_UNROLLED for (int r = 0; r < kRows; ++r) gradients[r] =
        hn::MulSub(gradients[r], scale, hn::MulAdd(centered[r], slope, offset));
    block.Store(gradients, dx, x.stride);
  });
}

void SumGradientsOnTarget(const Rows& x, Reals dy, const Normalization& normalization, float* sums,
                          int64_t stride) {
  const auto sum = [&](auto only_relu, auto from, auto gradient) SCULL_INLINE_LAMBDA {
    SumGradients<only_relu>(x, from, gradient, normalization, sums, stride);
  };
  WithUsualTypes(normalization, sum, x.data, dy);
}

void GradientsOnTarget(const Rows& x, Reals dy, const Normalization& normalization,
                       const float* slopes, const float* offsets, MutableReals dx) {
  const auto write = [&](auto only_relu, auto from, auto gradient, auto to) SCULL_INLINE_LAMBDA {
    Gradients<only_relu>(x, from, gradient, normalization, slopes, offsets, to);
  };
  WithUsualTypes(normalization, write, x.data, dy, dx);
}

}  // namespace
}  // namespace scull::cpu::dense::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace scull::cpu::dense {
namespace {

// Calls `visit(rows, to_stride, offset)` on the same numbers as `rows`. If those are adjacent on
// both sides they are cut anew, into rows that fill the vectors and blocks, and then the rest.
template <typename F>
void InWholeVectors(const Rows& rows, int64_t to_stride, const F& visit) {
  constexpr int64_t kWidth = 2 * kStrip;
  if (rows.count > 1 && (rows.stride != rows.width || to_stride != rows.width))
    return visit(rows, to_stride, 0);
  const int64_t size = rows.count * rows.width, rest = size % kWidth;
  visit(Rows{rows.data, size / kWidth, kWidth, kWidth}, kWidth, 0);
  if (rest > 0) visit(Rows{rows.data + (size - rest), 1, rest, rest}, rest, size - rest);
}

}  // namespace

void CopyRows(const Rows& from, const Normalization& normalization, MutableReals to,
              int64_t to_stride, Reals addend) {
  const auto copy = [&](const Rows& rows, int64_t stride, int64_t offset) {
    SCULL_DISPATCH(CopyOnTarget)(rows, normalization, to + offset, stride,
                                 addend ? addend + offset : addend);
  };
  normalization.mean != nullptr ? copy(from, to_stride, 0) : InWholeVectors(from, to_stride, copy);
}

void PullBackRows(const Rows& gradients, Activation activation, Reals x, MutableReals to,
                  int64_t to_stride) {
  InWholeVectors(gradients, to_stride, [&](const Rows& rows, int64_t stride, int64_t offset) {
    SCULL_DISPATCH(PullBackOnTarget)(rows, activation, x + offset, to + offset, stride);
  });
}

void PairRows(const Rows& even, Reals odd, int64_t odd_count, const Normalization& normalization,
              const WordRows& to) {
  const auto pair = SCULL_DISPATCH(PairOnTarget);
  if (odd_count > 0) pair({even.data, odd_count, even.width, even.stride}, odd, normalization, to);
  if (odd_count == even.count) return;
  pair({even.data + odd_count * even.stride, even.count - odd_count, even.width, even.stride}, {},
       normalization, {to.data + odd_count * to.row, to.row, to.strip});
}

void SumGradientRows(const Rows& x, Reals dy, const Normalization& normalization, float* sums,
                     int64_t stride) {
  SCULL_DISPATCH(SumGradientsOnTarget)(x, dy, normalization, sums, stride);
}

void GradientRows(const Rows& x, Reals dy, const Normalization& normalization, const float* slope,
                  const float* offset, MutableReals dx) {
  SCULL_DISPATCH(GradientsOnTarget)(x, dy, normalization, slope, offset, dx);
}

void AddMoments(const Rows& x, float* sums, int64_t stride) {
  SCULL_DISPATCH(AddMomentsOnTarget)(x, sums, stride);
}

}  // namespace scull::cpu::dense
#endif
