#include "scull/executor/cpu/kernels/rows/rms_norm.h"

#include <algorithm>
#include <cmath>

#include "scull/executor/cpu/kernels/rows/parameter_sums.h"

#define HWY_TARGET_INCLUDE "scull/executor/cpu/kernels/rows/rms_norm.cc"
#include "hwy/foreach_target.h"
#include "scull/executor/cpu/kernels/rows/row_sums-inl.h"
#include "scull/executor/cpu/kernels/support/reals-inl.h"

HWY_BEFORE_NAMESPACE();
namespace scull::cpu::dense::HWY_NAMESPACE {
namespace {

// Both kernels pass twice over a block of rows: once for each row's sum, and once to write. The
// rows' square roots and divisions then overlap, and the second pass loads each column's
// parameters once for the block. A row's bits do not depend on the block that it is in.
constexpr int kBlockRows = 4;

template <int kRows>
HWY_INLINE void NormalizeBlock(const RmsNormSpec& spec, Reals x, const float* weight,
                               const float* bias, MutableReals y, float* variances) {
  const int64_t width = spec.width;
  Vector inverses[kRows];
  SCULL_UNROLLED for (int row = 0; row < kRows; ++row) {
    const float squares = SumOver(width, [&](int64_t at, int64_t count) SCULL_INLINE_LAMBDA {
      const Vector value = LoadUpTo(d, x + (row * width + at), count);
      return hn::Mul(value, value);
    });
    variances[row] = squares / static_cast<float>(width);
    inverses[row] = Set(1 / std::sqrt(variances[row] + spec.epsilon));
  }
  ForVectors(width, [&](int64_t at, int64_t count) SCULL_INLINE_LAMBDA {
    const Vector scale = LoadUpTo(d, weight + at, count), shift = LoadUpTo(d, bias + at, count);
    SCULL_UNROLLED for (int row = 0; row < kRows; ++row) {
      const Vector normalized = hn::Mul(LoadUpTo(d, x + (row * width + at), count), inverses[row]);
      StoreUpTo(hn::MulAdd(normalized, scale, shift), d, y + (row * width + at), count);
    }
  });
}

void RmsNormOnTarget(const RmsNormSpec& spec, Range rows, Reals x, const float* weight,
                     const float* bias, MutableReals y, float* variances) {
  int64_t row = rows.begin;
  for (; row + kBlockRows <= rows.end; row += kBlockRows) {
    const int64_t at = row * spec.width;
    NormalizeBlock<kBlockRows>(spec, x + at, weight, bias, y + at, variances + row);
  }
  for (; row < rows.end; ++row) {
    const int64_t at = row * spec.width;
    NormalizeBlock<1>(spec, x + at, weight, bias, y + at, variances + row);
  }
}

// With n for the normalized x, dx = (dy * weight - n * slope) / deviation, where a row's slope is
// its mean of dy * weight * n. The weight's gradient is added to `sums`, and the bias's a whole
// number of strips after it.
template <int kRows>
HWY_INLINE void GradientBlock(const RmsNormSpec& spec, Reals x, const float* weight,
                              const float* mean, const float* variance, Reals dy, MutableReals dx,
                              float* sums) {
  const int64_t width = spec.width;
  float* const bias_sums = sums + RoundUp(width, kStrip);
  Vector means[kRows], inverses[kRows], slopes[kRows];
  const auto normalized = [&](int row, int64_t at, int64_t count) SCULL_INLINE_LAMBDA {
    return hn::Mul(hn::Sub(LoadUpTo(d, x + (row * width + at), count), means[row]), inverses[row]);
  };
  SCULL_UNROLLED for (int row = 0; row < kRows; ++row) {
    means[row] = Set(mean[row]);
    inverses[row] = Set(1 / std::sqrt(variance[row] + spec.epsilon));
    const float sum = SumOver(width, [&](int64_t at, int64_t count) SCULL_INLINE_LAMBDA {
      const Vector product =
          hn::Mul(LoadUpTo(d, dy + (row * width + at), count), normalized(row, at, count));
      return First(count, hn::Mul(product, LoadUpTo(d, weight + at, count)));
    });
    slopes[row] = Set(sum / static_cast<float>(width));
  }
  ForVectors(width, [&](int64_t at, int64_t count) SCULL_INLINE_LAMBDA {
    const Vector scale = LoadUpTo(d, weight + at, count);
    Vector dweight = hn::Load(d, sums + at), dbias = hn::Load(d, bias_sums + at);
    SCULL_UNROLLED for (int row = 0; row < kRows; ++row) {
      const Vector gradient = LoadUpTo(d, dy + (row * width + at), count),
                   n = normalized(row, at, count);
      dweight = hn::Add(hn::Mul(gradient, n), dweight);
      dbias = hn::Add(gradient, dbias);
      const Vector difference = hn::Sub(hn::Mul(gradient, scale), hn::Mul(n, slopes[row]));
      StoreUpTo(hn::Mul(difference, inverses[row]), d, dx + (row * width + at), count);
    }
    hn::Store(dweight, d, sums + at);
    hn::Store(dbias, d, bias_sums + at);
  });
}

void RmsNormGradOnTarget(const RmsNormSpec& spec, Range rows, Reals x, const float* weight,
                         const float* mean, const float* variance, Reals dy, MutableReals dx,
                         float* sums) {
  int64_t row = rows.begin;
  for (; row + kBlockRows <= rows.end; row += kBlockRows) {
    const int64_t at = row * spec.width;
    GradientBlock<kBlockRows>(spec, x + at, weight, mean + row, variance + row, dy + at, dx + at,
                              sums);
  }
  for (; row < rows.end; ++row) {
    const int64_t at = row * spec.width;
    GradientBlock<1>(spec, x + at, weight, mean + row, variance + row, dy + at, dx + at, sums);
  }
}

}  // namespace
}  // namespace scull::cpu::dense::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace scull::cpu {

// Rough times, which decide only whether rows are worth sharing among threads.
constexpr double kRowNanoseconds = 10, kElementNanoseconds = 0.2;

void RmsNorm(const RmsNormSpec& spec, Reals x, const float* weight, const float* bias,
             MutableReals y, float* mean, float* variance, const Workspace& work) {
  const double nanoseconds =
      kRowNanoseconds + kElementNanoseconds * static_cast<double>(spec.width);
  ForRanges(work.parallel, spec.rows, nanoseconds, [&](int64_t begin, int64_t end, int) {
    SCULL_DISPATCH(RmsNormOnTarget)(spec, {begin, end}, x, weight, bias, y, variance);
    std::fill(mean + begin, mean + end, 0.0F);
  });
}

size_t RmsNormGradScratchBytes(const RmsNormSpec& spec, int /*workers*/) {
  return dense::ParameterSums(spec.rows, spec.width).ScratchBytes();
}

void RmsNormGrad(const RmsNormSpec& spec, Reals x, const float* weight, const float* mean,
                 const float* variance, Reals dy, MutableReals dx, float* dweight, float* dbias,
                 const Workspace& work) {
  constexpr auto kElementWork =
      static_cast<int64_t>(2 * kElementNanoseconds * dense::kWorkPerNanosecond);
  const auto add = [&](dense::Range rows, float* sums) {
    SCULL_DISPATCH(RmsNormGradOnTarget)(spec, rows, x, weight, mean, variance, dy, dx, sums);
  };
  dense::ParameterSums(spec.rows, spec.width).Run(kElementWork, dweight, dbias, work, add);
}

}  // namespace scull::cpu
#endif
