#include "scull/executor/cpu/kernels/rows/row_kernels.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#define HWY_TARGET_INCLUDE "scull/executor/cpu/kernels/rows/row_kernels.cc"
#include "hwy/foreach_target.h"
#include "scull/executor/cpu/kernels/rows/parameter_sums.h"
#include "scull/executor/cpu/kernels/rows/row_sums-inl.h"
#include "scull/executor/cpu/kernels/support/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace scull::cpu::dense::HWY_NAMESPACE {
namespace {

namespace math = cpu::HWY_NAMESPACE;
using math::kInfinity;

// A NaN may be passed over; it spreads through the sum of the powers anyway.
template <typename F>
HWY_INLINE float LargestOf(int64_t size, const F& value) {
  Vector largest = Set(-kInfinity);
  ForVectors(size, [&](int64_t at, int64_t count) SCULL_INLINE_LAMBDA {
    largest = hn::Max(First(count, value(at, count), largest), largest);
  });
  return hn::GetLane(hn::MaxOfLanes(d, largest));
}

HWY_INLINE float LargestIn(const float* x, int64_t size) {
  return LargestOf(size, [&](int64_t at, int64_t count)
                             SCULL_INLINE_LAMBDA { return LoadUpTo(d, x + at, count); });
}

// The sum of exp(x - shift), whose terms go to `powers` unless that is null.
HWY_INLINE float SumOfPowers(const float* x, int64_t size, float shift, float* powers) {
  return SumOver(size, [&](int64_t at, int64_t count) SCULL_INLINE_LAMBDA {
    const Vector power = math::Exp(hn::Sub(LoadUpTo(d, x + at, count), Set(shift)));
    if (powers) StoreUpTo(power, d, powers + at, count);
    return First(count, power);
  });
}

HWY_INLINE void Scale(float* x, int64_t size, float factor) {
  ForVectors(size, [&](int64_t at, int64_t count) SCULL_INLINE_LAMBDA {
    StoreUpTo(hn::Mul(LoadUpTo(d, x + at, count), Set(factor)), d, x + at, count);
  });
}

void LayerNormOnTarget(const RowsSpec& spec, Range rows, const float* all_x, const float* weight,
                       const float* bias, float* all_y, float* means, float* variances) {
  const int64_t width = spec.width;
  for (int64_t row = rows.begin; row < rows.end; ++row) {
    const float* x = all_x + row * width;
    float* y = all_y + row * width;
    const float sum = SumOver(width, [&](int64_t at, int64_t count) SCULL_INLINE_LAMBDA {
      return LoadUpTo(d, x + at, count);
    });
    const float mean = sum / static_cast<float>(width);
    const auto centered = [&](int64_t at, int64_t count) SCULL_INLINE_LAMBDA {
      return First(count, hn::Sub(LoadUpTo(d, x + at, count), Set(mean)));
    };
    const float variance = SumOver(width,
                                   [&](int64_t at, int64_t count) SCULL_INLINE_LAMBDA {
                                     return hn::Mul(centered(at, count), centered(at, count));
                                   }) /
                           static_cast<float>(width);
    const Vector inverse = Set(1 / std::sqrt(variance + spec.epsilon));
    ForVectors(width, [&](int64_t at, int64_t count) SCULL_INLINE_LAMBDA {
      StoreUpTo(hn::MulAdd(hn::Mul(centered(at, count), inverse), LoadUpTo(d, weight + at, count),
                           LoadUpTo(d, bias + at, count)),
                d, y + at, count);
    });
    means[row] = mean;
    variances[row] = variance;
  }
}

// Adds to the weight's gradient in `sums`, and to the bias's a whole number of strips after it.
void LayerNormGradOnTarget(const RowsSpec& spec, Range rows, const float* all_x,
                           const float* weight, const float* means, const float* variances,
                           const float* all_dy, float* all_dx, float* sums) {
  const int64_t width = spec.width, stride = RoundUp(width, kStrip);
  for (int64_t row = rows.begin; row < rows.end; ++row) {
    const float *x = all_x + row * width, *dy = all_dy + row * width;
    const Vector mean = Set(means[row]),
                 inverse = Set(1 / std::sqrt(variances[row] + spec.epsilon));
    const auto normalized = [&](int64_t at, int64_t count) SCULL_INLINE_LAMBDA {
      return First(count, hn::Mul(hn::Sub(LoadUpTo(d, x + at, count), mean), inverse));
    };
    const auto weighted = [&](int64_t at, int64_t count) SCULL_INLINE_LAMBDA {
      return hn::Mul(LoadUpTo(d, dy + at, count), LoadUpTo(d, weight + at, count));
    };
    const Vector slope =
        Set(SumOver(width,
                    [&](int64_t at, int64_t count) SCULL_INLINE_LAMBDA {
                      const Vector gradient = LoadUpTo(d, dy + at, count),
                                   product = hn::Mul(gradient, normalized(at, count));
                      hn::Store(hn::Add(product, hn::Load(d, sums + at)), d, sums + at);
                      hn::Store(hn::Add(gradient, hn::Load(d, sums + stride + at)), d,
                                sums + stride + at);
                      return hn::Mul(product, LoadUpTo(d, weight + at, count));
                    }) /
            static_cast<float>(width));
    const Vector offset = Set(SumOver(width, weighted) / static_cast<float>(width));
    ForVectors(width, [&](int64_t at, int64_t count) SCULL_INLINE_LAMBDA {
      StoreUpTo(
          hn::Mul(hn::Sub(weighted(at, count), hn::MulAdd(normalized(at, count), slope, offset)),
                  inverse),
          d, all_dx + row * width + at, count);
    });
  }
}

// y = factor * softmax(x).
void SoftmaxOnTarget(const float* x, int64_t width, float factor, float* y) {
  Scale(y, width, factor / SumOfPowers(x, width, LargestIn(x, width), y));
}

float CrossEntropyOnTarget(const float* x, int64_t width, int64_t label) {
  const float largest = LargestIn(x, width);
  return std::log(SumOfPowers(x, width, largest, nullptr)) - (x[label] - largest);
}

float WeightsOnTarget(float* scores, int64_t size, float scale, const float* mask,
                      const float* shift) {
  const float largest = LargestOf(size, [&](int64_t at, int64_t count) SCULL_INLINE_LAMBDA {
    const Vector score = hn::MulAdd(hn::Load(d, scores + at), Set(scale),
                                    mask ? LoadUpTo(d, mask + at, count) : hn::Zero(d));
    hn::Store(score, d, scores + at);
    return score;
  });
  // A row whose scores are all masked is shifted by 0, since -inf minus itself is NaN.
  const float origin = shift ? *shift : (largest == -kInfinity ? 0 : largest);
  const float sum = SumOfPowers(scores, size, origin, scores), total = sum < 1 ? 1 : sum;
  std::fill(scores + size, scores + RoundUp(size, kStrip), 0.0F);
  if (shift) {
    // A log-sum-exp near a large mask has lost the log of the sum to rounding, so the weights do
    // not add up to 1. Other rows are spared the extra pass.
    constexpr float kRoundingOfSum = 2e-6F;
    if (sum > 0 && std::abs(sum - 1) > kRoundingOfSum) Scale(scores, size, 1 / sum);
    return origin;
  }
  Scale(scores, size, 1 / total);
  return origin + std::log(total);
}

void ScoreGradientsOnTarget(const float* weights, int64_t size, float sum, float scale,
                            float* gradients) {
  for (int64_t at = 0; at < size; at += kLanes)
    hn::Store(hn::Mul(hn::Mul(hn::Load(d, weights + at), Set(scale)),
                      hn::Sub(hn::Load(d, gradients + at), Set(sum))),
              d, gradients + at);
}

// The normal distribution's share below x, and its density there, from one exponential. The tail is
// formula 26.2.17 of Abramowitz and Stegun, whose error is below 7.5e-8.
HWY_INLINE Vector NormalShare(Vector x, Vector& density) {
  density = hn::Mul(math::Exp(hn::Mul(hn::Mul(x, x), Set(-0.5F))), Set(0.3989422804F));
  const Vector t = hn::Div(Set(1), hn::MulAdd(hn::Abs(x), Set(0.2316419F), Set(1)));
  const Vector tail = hn::Mul(
      hn::Mul(density, t),
      math::Polynomial(t, 0.319381530F, -0.356563782F, 1.781477937F, -1.821255978F, 1.330274429F));
  return hn::IfThenElse(hn::Lt(x, hn::Zero(d)), tail, hn::Sub(Set(1), tail));
}

// The same share and density in GELU's tanh form, written as a sigmoid.
HWY_INLINE Vector TanhShare(Vector x, Vector& density) {
  constexpr auto kLinear = static_cast<float>(2 * std::numbers::sqrt2 * std::numbers::inv_sqrtpi);
  const Vector square = hn::Mul(x, x);
  const Vector share = hn::Div(
      Set(1), hn::Add(Set(1), math::Exp(hn::Mul(
                                  x, math::Polynomial(square, -kLinear, -0.044715F * kLinear)))));
  density = hn::Mul(hn::Mul(share, hn::Sub(Set(1), share)),
                    math::Polynomial(square, kLinear, 3 * 0.044715F * kLinear));
  return share;
}

template <auto kShare>
HWY_INLINE void GeluLoop(int64_t size, const float* x, const float* dy, float* result) {
  ForVectors(size, [&](int64_t at, int64_t count) SCULL_INLINE_LAMBDA {
    Vector density;
    const Vector value = LoadUpTo(d, x + at, count), share = kShare(value, density);
    StoreUpTo(dy ? hn::Mul(LoadUpTo(d, dy + at, count), hn::MulAdd(value, density, share))
                 : hn::Mul(value, share),
              d, result + at, count);
  });
}

void GeluOnTarget(bool tanh_form, int64_t size, const float* x, const float* dy, float* result) {
  tanh_form ? GeluLoop<TanhShare>(size, x, dy, result) : GeluLoop<NormalShare>(size, x, dy, result);
}

}  // namespace
}  // namespace scull::cpu::dense::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace scull::cpu {
namespace {

// Rough times for starting a row, and for one element of each kernel.
constexpr double kRowNanoseconds = 20;
constexpr double kNormNanoseconds = 0.3, kSoftmaxNanoseconds = 0.4, kGeluNanoseconds = 0.5;
constexpr int64_t kNormGradWork = 50;

// Calls `visit(row, offset of the row)` for each row of a softmax.
template <typename F>
void ForRows(const RowsSpec& spec, const Workspace& work, const F& visit) {
  ForEach(work.parallel, spec.rows,
          kRowNanoseconds + kSoftmaxNanoseconds * static_cast<double>(spec.width),
          [&](int64_t row, int) { visit(row, row * spec.width); });
}

}  // namespace

namespace dense {

float ScoresToWeights(float* scores, int64_t count, float scale, const float* mask,
                      const float* shift) {
  return SCULL_DISPATCH(WeightsOnTarget)(scores, count, scale, mask, shift);
}

void ToScoreGradients(const float* weights, int64_t count, float sum, float scale,
                      float* gradients) {
  SCULL_DISPATCH(ScoreGradientsOnTarget)(weights, count, sum, scale, gradients);
}

}  // namespace dense

void LayerNorm(const RowsSpec& spec, const float* x, const float* weight, const float* bias,
               float* y, float* mean, float* variance, const Workspace& work) {
  ForRanges(work.parallel, spec.rows,
            kRowNanoseconds + kNormNanoseconds * static_cast<double>(spec.width),
            [&](int64_t begin, int64_t end, int) {
              SCULL_DISPATCH(LayerNormOnTarget)(spec, {begin, end}, x, weight, bias, y, mean,
                                                variance);
            });
}

size_t LayerNormGradScratchBytes(const RowsSpec& spec, int /*workers*/) {
  return dense::ParameterSums(spec.rows, spec.width).ScratchBytes();
}

void LayerNormGrad(const RowsSpec& spec, const float* x, const float* weight, const float* mean,
                   const float* variance, const float* dy, float* dx, float* dweight, float* dbias,
                   const Workspace& work) {
  const auto add = [&](dense::Range rows, float* sums) {
    SCULL_DISPATCH(LayerNormGradOnTarget)(spec, rows, x, weight, mean, variance, dy, dx, sums);
  };
  dense::ParameterSums(spec.rows, spec.width).Run(kNormGradWork, dweight, dbias, work, add);
}

void Softmax(const RowsSpec& spec, const float* x, float* y, const Workspace& work) {
  ForRows(spec, work, [&](int64_t, int64_t at) {
    SCULL_DISPATCH(SoftmaxOnTarget)(x + at, spec.width, 1, y + at);
  });
}

void CrossEntropy(const RowsSpec& spec, const float* logits, const int64_t* labels, float* losses,
                  const Workspace& work) {
  ForRows(spec, work, [&](int64_t row, int64_t at) {
    const int64_t label = labels[row];
    losses[row] = label < 0 || label >= spec.width
                      ? 0
                      : SCULL_DISPATCH(CrossEntropyOnTarget)(logits + at, spec.width, label);
  });
}

void CrossEntropyGrad(const RowsSpec& spec, const float* logits, const int64_t* labels,
                      const float* dlosses, float* dlogits, const Workspace& work) {
  ForRows(spec, work, [&](int64_t row, int64_t at) {
    const int64_t label = labels[row];
    const float gradient = dlosses[row];
    if (label < 0 || label >= spec.width) {
      std::fill_n(dlogits + at, spec.width, 0.0F);
      return;
    }
    SCULL_DISPATCH(SoftmaxOnTarget)(logits + at, spec.width, gradient, dlogits + at);
    dlogits[at + label] -= gradient;
  });
}

void Gelu(const GeluSpec& spec, const float* x, const float* dy, float* result,
          const Workspace& work) {
  constexpr int64_t kRun = 256;
  ForRanges(work.parallel, dense::DivideUp(spec.count, kRun), kGeluNanoseconds * kRun,
            [&](int64_t begin, int64_t end, int) {
              const int64_t first = begin * kRun;
              SCULL_DISPATCH(GeluOnTarget)(spec.tanh_form, std::min(spec.count, end * kRun) - first,
                                           x + first, dy ? dy + first : nullptr, result + first);
            });
}

}  // namespace scull::cpu
#endif
