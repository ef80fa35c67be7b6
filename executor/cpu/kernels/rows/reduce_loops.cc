#include "scull/executor/cpu/kernels/rows/reduce_loops.h"

#define HWY_TARGET_INCLUDE "scull/executor/cpu/kernels/rows/reduce_loops.cc"
#include "hwy/foreach_target.h"
#include "scull/executor/cpu/kernels/support/reals-inl.h"

HWY_BEFORE_NAMESPACE();
namespace scull::cpu::HWY_NAMESPACE {
namespace {

template <Scalar kOp>
HWY_INLINE Floats Combine(Floats a, Floats b) {
  if constexpr (kOp == Scalar::kAdd) return a + b;
  return kOp == Scalar::kMax ? Maximum(a, b) : Minimum(a, b);
}

template <Scalar kOp>
HWY_INLINE float CombineLanes(Floats v) {
  if constexpr (kOp == Scalar::kAdd) return hn::GetLane(hn::SumOfLanes(d, v));
  if (!hn::AllFalse(d, hn::IsNaN(v))) return std::numeric_limits<float>::quiet_NaN();
  return hn::GetLane(kOp == Scalar::kMax ? hn::MaxOfLanes(d, v) : hn::MinOfLanes(d, v));
}

template <Scalar kOp, int kVectors, typename T>
HWY_INLINE void DownStrip(const T* x, int64_t rows, int64_t stride, float* y) {
  Floats totals[kVectors];
  for (int i = 0; i < kVectors; ++i) totals[i] = LoadUpTo(d, x + i * kFloatLanes, kFloatLanes);
  for (int64_t row = 1; row < rows; ++row) {
    for (int i = 0; i < kVectors; ++i) {
      totals[i] =
          Combine<kOp>(totals[i], LoadUpTo(d, x + row * stride + i * kFloatLanes, kFloatLanes));
    }
  }
  for (int i = 0; i < kVectors; ++i) hn::StoreU(totals[i], d, y + i * kFloatLanes);
}

template <Scalar kOp, typename T = float>
void Down(const void* from, int64_t rows, int64_t stride, int64_t width, void* to) {
  const auto* x = static_cast<const T*>(from);
  auto* y = static_cast<float*>(to);
  if (width < kFloatLanes) {
    Floats total = LoadUpTo(d, x, width);
    for (int64_t row = 1; row < rows; ++row) {
      total = Combine<kOp>(total, LoadUpTo(d, x + row * stride, width));
    }
    return StoreFirst(total, d, y, width);
  }
  int64_t i = 0;
  for (; i + 4 * kFloatLanes <= width; i += 4 * kFloatLanes) {
    DownStrip<kOp, 4>(x + i, rows, stride, y + i);
  }
  for (; i < width; i += kFloatLanes) {
    const int64_t column = HWY_MIN(i, width - kFloatLanes);  // The last may repeat some columns.
    DownStrip<kOp, 1>(x + column, rows, stride, y + column);
  }
}

template <Scalar kOp, typename T = float>
void Across(const void* from, int64_t rows, int64_t width, void* to) {
  const auto* x = static_cast<const T*>(from);
  auto* y = static_cast<float*>(to);
  const Floats identity = Splat(ReduceIdentity<float>(kOp));
  const int64_t rest = width % kFloatLanes;
  const int64_t whole = width - rest;
  const auto in_row = hn::FirstN(d, rest);
  for (int64_t row = 0; row < rows; ++row, x += width) {
    Floats total = identity;
    if (rest != 0) {
      const bool can_overrun = whole + kFloatLanes <= (rows - row) * width;
      total = hn::IfThenElse(in_row, LoadUpTo(d, x + whole, can_overrun ? kFloatLanes : rest),
                             identity);
    }
    for (int64_t i = 0; i < whole; i += kFloatLanes) {
      total = Combine<kOp>(total, LoadUpTo(d, x + i, kFloatLanes));
    }
    y[row] = CombineLanes<kOp>(total);
  }
}

ReduceLoops NarrowSumLoopsOfTarget() {
  return {Down<Scalar::kAdd, BFloat16>, Across<Scalar::kAdd, BFloat16>};
}

ReduceLoops ReduceLoopsOfTarget(Scalar op) {
  if (op == Scalar::kAdd) return {Down<Scalar::kAdd>, Across<Scalar::kAdd>};
  if (op == Scalar::kMax) return {Down<Scalar::kMax>, Across<Scalar::kMax>};
  return {Down<Scalar::kMin>, Across<Scalar::kMin>};
}

}  // namespace
}  // namespace scull::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace scull::cpu {

ReduceLoops FloatReduceLoops(Scalar op) { return SCULL_DISPATCH(ReduceLoopsOfTarget)(op); }

ReduceLoops NarrowSumLoops() { return SCULL_DISPATCH(NarrowSumLoopsOfTarget)(); }

}  // namespace scull::cpu
#endif
