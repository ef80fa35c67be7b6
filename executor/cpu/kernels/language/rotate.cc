#include "scull/executor/cpu/kernels/language/rotate.h"

#include "scull/executor/cpu/kernels/gemm/blocking.h"

#define HWY_TARGET_INCLUDE "scull/executor/cpu/kernels/language/rotate.cc"
#include "hwy/foreach_target.h"
#include "scull/executor/cpu/kernels/support/reals-inl.h"

HWY_BEFORE_NAMESPACE();
namespace scull::cpu::dense::HWY_NAMESPACE {
namespace {

void RotateOnTarget(const RotateSpec& spec, Range rows, Reals x, const float* cosines,
                    const float* sines, MutableReals y) {
  const auto walk = [&](const Strides& strides) {
    return Odometer(spec.points.rank, spec.points.dims, strides.of, rows.begin);
  };
  Odometer in_x = walk(spec.x), in_cosines = walk(spec.cosines), in_sines = walk(spec.sines);
  const int64_t pairs = spec.pairs;
  for (int64_t row = rows.begin; row < rows.end; ++row) {
    const Reals from = x + in_x.offset();
    const MutableReals to = y + 2 * row * pairs;
    ForVectors(pairs, [&](int64_t at, int64_t count) SCULL_INLINE_LAMBDA {
      const Vector first = LoadUpTo(d, from + at, count),
                   second = LoadUpTo(d, from + (pairs + at), count);
      const Vector cosine = LoadUpTo(d, cosines + in_cosines.offset() + at, count);
      const Vector sine = LoadUpTo(d, sines + in_sines.offset() + at, count);
      StoreUpTo(hn::NegMulAdd(second, sine, hn::Mul(first, cosine)), d, to + at, count);
      StoreUpTo(hn::MulAdd(first, sine, hn::Mul(second, cosine)), d, to + (pairs + at), count);
    });
    for (Odometer* odometer : {&in_x, &in_cosines, &in_sines}) odometer->Advance();
  }
}

}  // namespace
}  // namespace scull::cpu::dense::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace scull::cpu {

void Rotate(const RotateSpec& spec, Reals x, const float* cosines, const float* sines,
            MutableReals y, const Workspace& work) {
  constexpr double kRowNanoseconds = 5, kPairNanoseconds = 0.2;
  const double nanoseconds = kRowNanoseconds + kPairNanoseconds * static_cast<double>(spec.pairs);
  ForRanges(work.parallel, dense::PointsOf(spec.points), nanoseconds,
            [&](int64_t begin, int64_t end, int) {
              SCULL_DISPATCH(RotateOnTarget)(spec, {begin, end}, x, cosines, sines, y);
            });
}

}  // namespace scull::cpu
#endif
