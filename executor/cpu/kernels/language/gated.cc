#include "scull/executor/cpu/kernels/language/gated.h"

#include "scull/executor/cpu/kernels/gemm/blocking.h"

#define HWY_TARGET_INCLUDE "scull/executor/cpu/kernels/language/gated.cc"
#include "hwy/foreach_target.h"
#include "scull/executor/cpu/kernels/channels/activations-inl.h"
#include "scull/executor/cpu/kernels/support/reals-inl.h"

HWY_BEFORE_NAMESPACE();
namespace scull::cpu::dense::HWY_NAMESPACE {
namespace {

// Calls `visit(at, count, activated, slope)` for each vector of the range.
template <typename F>
HWY_INLINE void ForActivations(Activation activation, Range range, Reals gate, const F& visit) {
  const auto loop = [&](auto share_of) SCULL_INLINE_LAMBDA {
    ForVectors(range.size(), [&](int64_t first, int64_t count) SCULL_INLINE_LAMBDA {
      const Vector input = LoadUpTo(d, gate + (range.begin + first), count);
      Vector derivative;
      const Vector share = share_of(input, derivative);
      visit(range.begin + first, count, hn::Mul(input, share),
            hn::MulAdd(input, derivative, share));
    });
  };
  activation == Activation::kSwish ? loop(SwishGate) : loop(TanhGeluGate);
}

void GatedOnTarget(Activation activation, Range range, Reals gate, Reals x, MutableReals y) {
  ForActivations(activation, range, gate,
                 [&](int64_t at, int64_t count, Vector activated, Vector) SCULL_INLINE_LAMBDA {
                   StoreUpTo(hn::Mul(activated, LoadUpTo(d, x + at, count)), d, y + at, count);
                 });
}

void GradientOnTarget(Activation activation, Range range, Reals gate, Reals x, Reals dy,
                      MutableReals dgate, MutableReals dx) {
  ForActivations(activation, range, gate,
                 [&](int64_t at, int64_t count, Vector activated, Vector slope)
                     SCULL_INLINE_LAMBDA {
                       const Vector gradient = LoadUpTo(d, dy + at, count);
                       StoreUpTo(hn::Mul(hn::Mul(gradient, LoadUpTo(d, x + at, count)), slope), d,
                                 dgate + at, count);
                       StoreUpTo(hn::Mul(gradient, activated), d, dx + at, count);
                     });
}

}  // namespace
}  // namespace scull::cpu::dense::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace scull::cpu {

constexpr double kGateNanoseconds = 0.3;

void Gated(const GatedSpec& spec, Reals gate, Reals x, MutableReals y, const Workspace& work) {
  ForRanges(work.parallel, spec.count, kGateNanoseconds, [&](int64_t begin, int64_t end, int) {
    SCULL_DISPATCH(GatedOnTarget)(spec.activation, {begin, end}, gate, x, y);
  });
}

void GatedGrad(const GatedSpec& spec, Reals gate, Reals x, Reals dy, MutableReals dgate,
               MutableReals dx, const Workspace& work) {
  ForRanges(work.parallel, spec.count, kGateNanoseconds, [&](int64_t begin, int64_t end, int) {
    SCULL_DISPATCH(GradientOnTarget)(spec.activation, {begin, end}, gate, x, dy, dgate, dx);
  });
}

}  // namespace scull::cpu
#endif
