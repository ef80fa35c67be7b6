#include "scull/executor/cpu/kernels/conv/winograd_transforms.h"

#include <cmath>

#define HWY_TARGET_INCLUDE "scull/executor/cpu/kernels/conv/winograd_transforms.cc"
#include "hwy/foreach_target.h"
#include "scull/executor/cpu/kernels/channels/fused_operands-inl.h"
#include "scull/executor/cpu/kernels/support/reals-inl.h"

HWY_BEFORE_NAMESPACE();
namespace scull::cpu::dense::HWY_NAMESPACE {
namespace {

// The polynomials are evaluated at 0, +-kA, +-kB and infinity. These points keep the transforms'
// coefficients nearer to 1 than the usual +-1 and +-2 do, and their powers are exact in float32.
constexpr float kA = 0.625F, kB = 1.5F, kA2 = kA * kA, kB2 = kB * kB;
// The divisors of Lagrange's interpolation at those points.
constexpr float kOver0 = 1 / (kA2 * kB2), kOverA = 1 / (2 * kA2 * (kA2 - kB2)),
                kOverB = 1 / (2 * kB2 * (kB2 - kA2));

// factor * x + y.
HWY_INLINE Vector Plus(float factor, Vector x, Vector y) {
  return hn::MulAdd(hn::Set(d, factor), x, y);
}
HWY_INLINE Vector Minus(float factor, Vector x, Vector y) {
  return hn::NegMulAdd(hn::Set(d, factor), x, y);
}
HWY_INLINE Vector Times(float factor, Vector x) { return hn::Mul(hn::Set(d, factor), x); }

// Each of these is a transform along one axis.

HWY_INLINE void OfPatch(const Vector (&x)[6], Vector (&y)[6]) {
  const Vector even_a = Minus(kB2, x[2], x[4]), odd_a = Minus(kB2, x[1], x[3]);
  const Vector even_b = Minus(kA2, x[2], x[4]), odd_b = Minus(kA2, x[1], x[3]);
  y[0] = Minus(kA2, Minus(kB2, x[0], x[2]), even_a);
  y[1] = Plus(kA, odd_a, even_a);
  y[2] = Minus(kA, odd_a, even_a);
  y[3] = Plus(kB, odd_b, even_b);
  y[4] = Minus(kB, odd_b, even_b);
  y[5] = Minus(kA2, odd_a, Minus(kB2, x[3], x[5]));
}

HWY_INLINE void OfFilter(const Vector (&x)[3], Vector (&y)[6]) {
  const Vector even_a = Times(kOverA, Plus(kA2, x[2], x[0])),
               even_b = Times(kOverB, Plus(kB2, x[2], x[0]));
  y[0] = Times(kOver0, x[0]);
  y[1] = Plus(kA * kOverA, x[1], even_a);
  y[2] = Minus(kA * kOverA, x[1], even_a);
  y[3] = Plus(kB * kOverB, x[1], even_b);
  y[4] = Minus(kB * kOverB, x[1], even_b);
  y[5] = x[2];
}

HWY_INLINE void ToTile(const Vector (&x)[6], Vector (&y)[4]) {
  const Vector sum_a = hn::Add(x[1], x[2]), odd_a = Times(kA, hn::Sub(x[1], x[2]));
  const Vector sum_b = hn::Add(x[3], x[4]), odd_b = Times(kB, hn::Sub(x[3], x[4]));
  y[0] = hn::Add(hn::Add(sum_a, sum_b), x[0]);
  y[1] = hn::Add(odd_a, odd_b);
  y[2] = Plus(kA2, sum_a, Times(kB2, sum_b));
  y[3] = Plus(kA2, odd_a, Plus(kB2, odd_b, x[5]));
}

HWY_INLINE void OfGradientTile(const Vector (&x)[4], Vector (&y)[6]) {
  const Vector even_a = Plus(kA2, x[2], x[0]), odd_a = Plus(kA2, x[3], x[1]);
  const Vector even_b = Plus(kB2, x[2], x[0]), odd_b = Plus(kB2, x[3], x[1]);
  y[0] = x[0];
  y[1] = Plus(kA, odd_a, even_a);
  y[2] = Minus(kA, odd_a, even_a);
  y[3] = Plus(kB, odd_b, even_b);
  y[4] = Minus(kB, odd_b, even_b);
  y[5] = x[3];
}

HWY_INLINE void ToFilterGradient(const Vector (&x)[6], Vector (&y)[3]) {
  const Vector sum_a = Times(kOverA, hn::Add(x[1], x[2])),
               sum_b = Times(kOverB, hn::Add(x[3], x[4]));
  y[0] = Plus(kOver0, x[0], hn::Add(sum_a, sum_b));
  y[1] = Plus(kA * kOverA, hn::Sub(x[1], x[2]), Times(kB * kOverB, hn::Sub(x[3], x[4])));
  y[2] = Plus(kA2, sum_a, Plus(kB2, sum_b, x[5]));
}

// Applies `along` to the rows of what `load(i, j)` gives, and then to the columns.
template <int kIn, int kOut, typename Load, typename Store>
HWY_INLINE void OnBothAxes(void (*along)(const Vector (&)[kIn], Vector (&)[kOut]), const Load& load,
                           const Store& store) {
  Vector middle[kIn][kOut], in[kIn], out[kOut];
  SCULL_UNROLLED for (int i = 0; i < kIn; ++i) {
    SCULL_UNROLLED for (int j = 0; j < kIn; ++j) in[j] = load(i, j);
    along(in, middle[i]);
  }
  SCULL_UNROLLED for (int j = 0; j < kOut; ++j) {
    SCULL_UNROLLED for (int i = 0; i < kIn; ++i) in[i] = middle[i][j];
    along(in, out);
    SCULL_UNROLLED for (int i = 0; i < kOut; ++i) store(i, j, out[i]);
  }
}

using Writing = Planes::Writing;

// Walks the planes in order. OnBothAxes stores by columns and loads by rows, so a transform back
// from the planes gives its result transposed.
class PlaneCursor {
 public:
  HWY_INLINE PlaneCursor(const Planes& planes, int64_t channel)
      : at_(planes.writing == Writing::kHalf
                ? reinterpret_cast<float*>(reinterpret_cast<BFloat16*>(planes.data) + channel)
                : planes.data + channel / kStrip * planes.strip + channel % kStrip),
        step_(planes.plane) {}

  HWY_INLINE void Write(Vector value, Writing writing) {
    float* here = Next();
    if (writing == Writing::kHalf)
      return StoreUpTo(value, d, reinterpret_cast<BFloat16*>(here), kLanes);
    hn::Store(writing == Writing::kFloat ? value : Paired(hn::Load(d, here), value), d, here);
  }

  HWY_INLINE float* Next() {
    float* here = at_;
    at_ += step_;
    asm("" : "+r"(at_));  // Otherwise g++ keeps all 36 addresses, on the stack.
    return here;
  }

 private:
  float* at_;
  int64_t step_;
};

HWY_INLINE bool Holds(const Square& square, int i, int j) {
  return i >= square.rows.begin && i < square.rows.end && j >= square.columns.begin &&
         j < square.columns.end;
}

// Calls `visit(channel, lanes, is_whole)`; a whole square of whole vectors gets a copy with no
// tests.
template <typename F>
HWY_INLINE void ForSquare(const Square& square, int64_t side, const F& visit) {
  int64_t channel = 0;
  if (square.rows.size() == side && square.columns.size() == side) {
    for (; channel + kLanes <= square.channels; channel += kLanes) visit(channel, kLanes, true);
  } else {
    for (; channel + kLanes <= square.channels; channel += kLanes) visit(channel, kLanes, false);
  }
  if (channel < square.channels) visit(channel, square.channels - channel, false);
}

HWY_INLINE void ClearRestOfStrip(const Planes& planes, int64_t channels) {
  for (int64_t channel = RoundUp(channels, kLanes); channel % kStrip != 0; channel += kLanes) {
    PlaneCursor cursor(planes, channel);
    for (int plane = 0; plane < kPlanes; ++plane) cursor.Write(hn::Zero(d), planes.writing);
  }
}

// Asks for the pixels that the next square to the right adds.
HWY_INLINE void AskForNext(Reals image, const Square& square, int side, int64_t channel) {
  if (channel % kStrip != 0) return;
  const auto first = reinterpret_cast<uintptr_t>(image.data) +
                     image.element_bytes() * (square.corner + side * square.pixel + channel);
  SCULL_UNROLLED for (int i = side - kTile; i < side; ++i) {
    SCULL_UNROLLED for (int j = 0; j < kTile; ++j) {
      __builtin_prefetch(reinterpret_cast<const void*>(
          first + image.element_bytes() * (i * square.row + j * square.pixel)));
    }
  }
}

// In these transforms, In is a pointer to float if the planes are floats too, and otherwise Reals.
template <typename In>
HWY_INLINE Writing WritingOf(const Planes& planes) {
  return std::is_pointer_v<In> ? Writing::kFloat : planes.writing;
}

bool IsPlain(Reals image, const Planes& planes) {
  return !image.narrow && planes.writing == Writing::kFloat;
}

template <bool kNormalizes, typename In>
HWY_NOINLINE void Patch(const In image, const Square patch, const Normalization all,
                        const Planes to) {
  // Without a ReLU, nothing is at or below this.
  const Vector floor = hn::Set(d, all.activation == Activation::kRelu ? 0.0F : NAN);
  ForSquare(patch, kPatch, [&](int64_t channel, int64_t count, bool whole) SCULL_INLINE_LAMBDA {
    PlaneCursor cursor(to, channel);
    AskForNext(image, patch, kPatch, channel);
    OnBothAxes(
        OfPatch,
        [&](int i, int j) SCULL_INLINE_LAMBDA {
          if (!whole && !Holds(patch, i, j)) return hn::Zero(d);
          const Vector value = LoadUpTo(
              d, image + (patch.corner + i * patch.row + j * patch.pixel + channel), count);
          if constexpr (!kNormalizes) return value;
          const Vector normalized = VectorNormalization(all, channel, count)(value);
          return hn::IfThenZeroElse(hn::Le(normalized, floor), normalized);
        },
        [&](int, int, Vector value)
            SCULL_INLINE_LAMBDA { cursor.Write(value, WritingOf<In>(to)); });
  });
  ClearRestOfStrip(to, patch.channels);
}

void PatchOnTarget(Reals image, const Square& patch, const Normalization& normalization,
                   const Planes& to) {
  const auto run = [&]<typename In>(In from) SCULL_INLINE_LAMBDA {
    (normalization.mean ? Patch<true, In> : Patch<false, In>)(from, patch, normalization, to);
  };
  IsPlain(image, to) ? run(image.floats()) : run(image);
}

template <typename T>
HWY_NOINLINE void Restore(const Planes from, const float* bias, const Square tile, T* image) {
  ForSquare(tile, kTile, [&](int64_t channel, int64_t count, bool whole) SCULL_INLINE_LAMBDA {
    PlaneCursor cursor(from, channel);
    AskForNext(image, tile, kTile, channel);
    const Vector start = bias ? LoadUpTo(d, bias + channel, count) : hn::Zero(d);
    OnBothAxes(
        ToTile, [&](int, int) SCULL_INLINE_LAMBDA { return hn::Load(d, cursor.Next()); },
        [&](int j, int i, Vector value) SCULL_INLINE_LAMBDA {
          if (whole || Holds(tile, i, j))
            StoreUpTo(hn::Add(value, start), d,
                      image + (tile.corner + i * tile.row + j * tile.pixel + channel), count);
        });
  });
}

void RestoreTileOnTarget(const Planes& from, const float* bias, const Square& tile,
                         MutableReals image) {
  WithType(image, [&](auto* to) SCULL_INLINE_LAMBDA { Restore(from, bias, tile, to); });
}

template <typename In>
HWY_NOINLINE void GradientTile(const In image, const Square tile, const Planes to) {
  ForSquare(tile, kTile, [&](int64_t channel, int64_t count, bool whole) SCULL_INLINE_LAMBDA {
    PlaneCursor cursor(to, channel);
    AskForNext(image, tile, kTile, channel);
    OnBothAxes(
        OfGradientTile,
        [&](int i, int j) SCULL_INLINE_LAMBDA {
          return whole || Holds(tile, i, j)
                     ? LoadUpTo(d, image + (tile.corner + i * tile.row + j * tile.pixel + channel),
                                count)
                     : hn::Zero(d);
        },
        [&](int, int, Vector value)
            SCULL_INLINE_LAMBDA { cursor.Write(value, WritingOf<In>(to)); });
  });
}

void GradientTileOnTarget(Reals image, const Square& tile, const Planes& to) {
  IsPlain(image, to) ? GradientTile(image.floats(), tile, to) : GradientTile(image, tile, to);
}

void FiltersOnTarget(const float* taps, int64_t count, bool flipped, bool pairs,
                     const Planes& planes) {
  const Planes to = planes;
  const int64_t step = flipped ? -kStrip : kStrip;
  for (int64_t at = 0; at < count * kStrip; at += kLanes) {
    const int64_t filter = at / kStrip;
    const Writing writing = pairs && filter % 2 == 1 ? Writing::kSecondOfPair : Writing::kFloat;
    PlaneCursor cursor(to, pairs ? filter / 2 * kStrip + at % kStrip : at);
    const float* first = taps + (filter * 9 + (flipped ? 8 : 0)) * kStrip + at % kStrip;
    OnBothAxes(
        OfFilter,
        [&](int i, int j) SCULL_INLINE_LAMBDA { return hn::Load(d, first + (3 * i + j) * step); },
        [&](int, int, Vector value) SCULL_INLINE_LAMBDA { cursor.Write(value, writing); });
  }
}

void RestoreFiltersOnTarget(const Planes& planes, int64_t count, float* taps) {
  const Planes from = planes;
  for (int64_t at = 0; at < count * kStrip; at += kLanes) {
    PlaneCursor cursor(from, at);
    float* first = taps + at / kStrip * 9 * kStrip + at % kStrip;
    OnBothAxes(
        ToFilterGradient, [&](int, int) SCULL_INLINE_LAMBDA { return hn::Load(d, cursor.Next()); },
        [&](int j, int i, Vector value)
            SCULL_INLINE_LAMBDA { hn::Store(value, d, first + (3 * i + j) * kStrip); });
  }
}

}  // namespace
}  // namespace scull::cpu::dense::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace scull::cpu::dense {

void TransformPatch(Reals image, const Square& patch, const Normalization& normalization,
                    const Planes& to) {
  SCULL_DISPATCH(PatchOnTarget)(image, patch, normalization, to);
}

void RestoreTile(const Planes& from, const float* bias, const Square& tile, MutableReals image) {
  SCULL_DISPATCH(RestoreTileOnTarget)(from, bias, tile, image);
}

void TransformGradientTile(Reals image, const Square& tile, const Planes& to) {
  SCULL_DISPATCH(GradientTileOnTarget)(image, tile, to);
}

void TransformFilters(const float* taps, int64_t count, bool flipped, bool pairs,
                      const Planes& to) {
  SCULL_DISPATCH(FiltersOnTarget)(taps, count, flipped, pairs, to);
}

void RestoreFilterGradients(const Planes& from, int64_t count, float* taps) {
  SCULL_DISPATCH(RestoreFiltersOnTarget)(from, count, taps);
}

}  // namespace scull::cpu::dense
#endif
