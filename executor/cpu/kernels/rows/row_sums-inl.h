// These helpers sum, search and scale one row of floats, for the kernels that take each row by
// itself.
#if defined(SCULL_KERNELS_ROW_SUMS_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef SCULL_KERNELS_ROW_SUMS_INL_H_
#undef SCULL_KERNELS_ROW_SUMS_INL_H_
#else
#define SCULL_KERNELS_ROW_SUMS_INL_H_
#endif

#include <algorithm>
#include <limits>

#include "scull/executor/cpu/kernels/gemm/partial-inl.h"

HWY_BEFORE_NAMESPACE();
namespace scull::cpu::dense::HWY_NAMESPACE {

HWY_INLINE Vector Set(float value) { return hn::Set(d, value); }
// The first `count` lanes of `value`, and the others of `otherwise`.
HWY_INLINE Vector First(int64_t count, Vector value, Vector otherwise = hn::Zero(d)) {
  return count >= kLanes ? value : hn::IfThenElse(hn::FirstN(d, count), value, otherwise);
}

// Sums `term(first, count)`, which must be 0 in the lanes past `count`. Short runs and several
// running sums keep that accurate, and keep the adders busy.
template <typename F>
HWY_INLINE float SumOver(int64_t size, const F& term) {
  constexpr int64_t kRun = 1024;
  double total = 0;
  for (int64_t first = 0; first < size;) {
    const int64_t end = std::min(size, first + kRun);
    Vector even = hn::Zero(d), odd = hn::Zero(d);
    for (; first + 2 * kLanes <= end; first += 2 * kLanes) {
      even = hn::Add(even, term(first, kLanes));
      odd = hn::Add(odd, term(first + kLanes, kLanes));
    }
    for (; first < end; first += kLanes) even = hn::Add(even, term(first, end - first));
    total += hn::GetLane(hn::SumOfLanes(d, hn::Add(even, odd)));
  }
  return static_cast<float>(total);
}

// A NaN may be passed over; it spreads through the sum of the powers anyway.
template <typename F>
HWY_INLINE float LargestOf(int64_t size, const F& value) {
  Vector largest = Set(-std::numeric_limits<float>::infinity());
  ForVectors(size, [&](int64_t at, int64_t count) SCULL_INLINE_LAMBDA {
    largest = hn::Max(First(count, value(at, count), largest), largest);
  });
  return hn::GetLane(hn::MaxOfLanes(d, largest));
}

HWY_INLINE void Scale(float* x, int64_t size, float factor) {
  ForVectors(size, [&](int64_t at, int64_t count) SCULL_INLINE_LAMBDA {
    StoreUpTo(hn::Mul(LoadUpTo(d, x + at, count), Set(factor)), d, x + at, count);
  });
}

}  // namespace scull::cpu::dense::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
