#include "scull/executor/cpu/kernels/attention/score_loops.h"

#include <algorithm>
#include <cmath>

#include "scull/executor/cpu/kernels/gemm/blocking.h"
#include "scull/executor/cpu/kernels/gemm/tiles.h"

#define HWY_TARGET_INCLUDE "scull/executor/cpu/kernels/attention/score_loops.cc"
#include "hwy/foreach_target.h"
// Compiled once for each target.
#include "scull/executor/cpu/kernels/rows/row_sums-inl.h"
#include "scull/executor/cpu/kernels/support/threefry-inl.h"

HWY_BEFORE_NAMESPACE();
namespace scull::cpu::dense::HWY_NAMESPACE {
namespace {
namespace math = cpu::HWY_NAMESPACE;

// What attention subtracts from a row's scores to keep their powers in range. It also writes the
// scaled and masked scores.
HWY_INLINE float ScaleAndFindOrigin(float* scores, int64_t size, float scale, const float* mask,
                                    const float* shift) {
  const auto scaled = [&](int64_t at, int64_t count) SCULL_INLINE_LAMBDA {
    const Vector score = hn::MulAdd(hn::Load(d, scores + at), Set(scale),
                                    mask ? LoadUpTo(d, mask + at, count) : hn::Zero(d));
    hn::Store(score, d, scores + at);
    return score;
  };
  if (shift != nullptr) {
    ForVectors(size, scaled);
    return *shift;
  }
  // A row whose scores are all masked is shifted by 0, since -inf minus itself is NaN.
  const float largest = LargestOf(size, scaled);
  return largest == -math::kInfinity ? 0 : largest;
}

float WeightsOnTarget(float* scores, int64_t size, float scale, const float* mask,
                      const float* shift) {
  const float origin = ScaleAndFindOrigin(scores, size, scale, mask, shift);
  const float sum = SumOver(size, [&](int64_t at, int64_t count) SCULL_INLINE_LAMBDA {
    // Only a shift that does not belong to these scores can make a power overflow.
    constexpr float kOverflowing = 89;
    const Vector exponent =
        math::AtMost(hn::Sub(hn::Load(d, scores + at), Set(origin)), kOverflowing);
    const Vector power = First(count, math::ExpUpToOne(exponent));
    hn::Store(power, d, scores + at);
    return power;
  });
  for (int64_t at = RoundUp(size, kLanes); at % kStrip != 0; at += kLanes)
    hn::Store(hn::Zero(d), d, scores + at);
  if (shift != nullptr) {
    // A log-sum-exp near a large mask has lost the log of the sum to rounding, so the weights do
    // not add up to 1. Other rows are spared the extra pass.
    constexpr float kRoundingOfSum = 2e-6F;
    if (sum != 0 && !(std::abs(sum - 1) <= kRoundingOfSum)) Scale(scores, size, 1 / sum);
    return origin;
  }
  const float total = sum < 1 ? 1 : sum;
  Scale(scores, size, 1 / total);
  return origin + std::log(total);
}

void DropOnTarget(const float* weights, int64_t size, float rate, float kept_scale, int64_t key,
                  int64_t first_index, float* to) {
  const math::WordTag words;
  const auto halves_of = [&](uint64_t number) SCULL_INLINE_LAMBDA {
    return math::WordPair(hn::Set(words, static_cast<uint32_t>(number)),
                          hn::Set(words, static_cast<uint32_t>(number >> 32)));
  };
  const math::WordPair same_key = halves_of(key);
  const math::WordPair keys[math::kHashVectors] = {same_key, same_key, same_key, same_key};
  for (int64_t first = 0; first < size; first += math::kHashBatch) {
    math::WordPair bits[math::kHashVectors];
    SCULL_UNROLLED for (int i = 0; i < math::kHashVectors; ++i) {
      const math::WordPair start =
          halves_of(static_cast<uint64_t>(first_index) + first + i * kLanes);
      const math::Words low = hn::Add(start.low, hn::Iota(words, 0));
      // A lane's low half has wrapped around if its top bit has turned from 1 to 0.
      bits[i] = {low, hn::Add(start.high, hn::ShiftRight<31>(hn::AndNot(low, start.low)))};
    }
    math::Threefry(keys, bits);
    SCULL_UNROLLED for (int i = 0; i < math::kHashVectors; ++i) {
      const int64_t at = first + i * kLanes;
      if (at >= size) break;
      const Vector kept = hn::Mul(hn::Load(d, weights + at), Set(kept_scale));
      hn::Store(hn::IfThenElseZero(hn::Ge(math::UniformOf(bits[i]), Set(rate)), kept), d, to + at);
    }
  }
}

void ScoreGradientsOnTarget(const float* weights, const float* dropped, int64_t size, float sum,
                            float scale, float* gradients) {
  for (int64_t at = 0; at < size; at += kLanes) {
    const Vector weight = hn::Load(d, weights + at), gradient = hn::Load(d, gradients + at);
    const Vector unscaled = dropped == weights ? hn::Mul(weight, hn::Sub(gradient, Set(sum)))
                                               : hn::MulSub(hn::Load(d, dropped + at), gradient,
                                                            hn::Mul(weight, Set(sum)));
    hn::Store(hn::Mul(unscaled, Set(scale)), d, gradients + at);
  }
}

}  // namespace
}  // namespace scull::cpu::dense::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace scull::cpu::dense {

float ScoresToWeights(float* scores, int64_t count, float scale, const float* mask,
                      const float* shift) {
  return SCULL_DISPATCH(WeightsOnTarget)(scores, count, scale, mask, shift);
}

void DropWeights(const float* weights, int64_t count, float rate, float kept_scale, int64_t key,
                 int64_t first_index, float* to) {
  SCULL_DISPATCH(DropOnTarget)(weights, count, rate, kept_scale, key, first_index, to);
}

void ToScoreGradients(const float* weights, const float* dropped, int64_t count, float sum,
                      float scale, float* gradients) {
  SCULL_DISPATCH(ScoreGradientsOnTarget)(weights, dropped, count, sum, scale, gradients);
}

}  // namespace scull::cpu::dense
#endif
