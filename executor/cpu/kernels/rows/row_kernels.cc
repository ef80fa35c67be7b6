#include "scull/executor/cpu/kernels/rows/row_kernels.h"

#include <algorithm>
#include <cmath>

#define HWY_TARGET_INCLUDE "scull/executor/cpu/kernels/rows/row_kernels.cc"
#include "hwy/foreach_target.h"
#include "scull/executor/cpu/kernels/rows/parameter_sums.h"
#include "scull/executor/cpu/kernels/rows/row_sums-inl.h"
#include "scull/executor/cpu/kernels/support/math-inl.h"
#include "scull/executor/cpu/kernels/support/reals-inl.h"

HWY_BEFORE_NAMESPACE();
namespace scull::cpu::dense::HWY_NAMESPACE {
namespace {

namespace math = cpu::HWY_NAMESPACE;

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

// In and Out are pointers to float, or else Reals.
template <typename In, typename Out>
HWY_INLINE void NormalizeRows(const RowsSpec& spec, Range rows, In all_x, const float* weight,
                              const float* bias, Out all_y, float* means, float* variances) {
  const int64_t width = spec.width;
  for (int64_t row = rows.begin; row < rows.end; ++row) {
    const In x = all_x + row * width;
    const Out y = all_y + row * width;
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

void LayerNormOnTarget(const RowsSpec& spec, Range rows, Reals x, const float* weight,
                       const float* bias, MutableReals y, float* means, float* variances) {
  WithFloatsIfAll(
      [&](auto from, auto to) SCULL_INLINE_LAMBDA {
        NormalizeRows(spec, rows, from, weight, bias, to, means, variances);
      },
      x, y);
}

// Adds to the weight's gradient in `sums`, and to the bias's a whole number of strips after it.
template <typename In, typename Out>
HWY_INLINE void NormGradientRows(const RowsSpec& spec, Range rows, In all_x, const float* weight,
                                 const float* means, const float* variances, In all_dy, Out all_dx,
                                 float* sums) {
  const int64_t width = spec.width, stride = RoundUp(width, kStrip);
  for (int64_t row = rows.begin; row < rows.end; ++row) {
    const In x = all_x + row * width, dy = all_dy + row * width;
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
          d, all_dx + (row * width + at), count);
    });
  }
}

void LayerNormGradOnTarget(const RowsSpec& spec, Range rows, Reals x, const float* weight,
                           const float* means, const float* variances, Reals dy, MutableReals dx,
                           float* sums) {
  WithFloatsIfAll(
      [&](auto from, auto gradient, auto to) SCULL_INLINE_LAMBDA {
        NormGradientRows(spec, rows, from, weight, means, variances, gradient, to, sums);
      },
      x, dy, dx);
}

// y = factor * softmax(x).
void SoftmaxOnTarget(const float* x, int64_t width, float factor, float* y) {
  Scale(y, width, factor / SumOfPowers(x, width, LargestIn(x, width), y));
}

float CrossEntropyOnTarget(const float* x, int64_t width, int64_t label) {
  const float largest = LargestIn(x, width);
  return std::log(SumOfPowers(x, width, largest, nullptr)) - (x[label] - largest);
}

}  // namespace
}  // namespace scull::cpu::dense::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace scull::cpu {
namespace {

// Rough times for starting a row, and for one element of each kernel.
constexpr double kRowNanoseconds = 20;
constexpr double kNormNanoseconds = 0.3, kSoftmaxNanoseconds = 0.4;
constexpr int64_t kNormGradWork = 50;

// Calls `visit(row, offset of the row)` for each row of a softmax.
template <typename F>
void ForRows(const RowsSpec& spec, const Workspace& work, const F& visit) {
  ForEach(work.parallel, spec.rows,
          kRowNanoseconds + kSoftmaxNanoseconds * static_cast<double>(spec.width),
          [&](int64_t row, int) { visit(row, row * spec.width); });
}

}  // namespace

void LayerNorm(const RowsSpec& spec, Reals x, const float* weight, const float* bias,
               MutableReals y, float* mean, float* variance, const Workspace& work) {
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

void LayerNormGrad(const RowsSpec& spec, Reals x, const float* weight, const float* mean,
                   const float* variance, Reals dy, MutableReals dx, float* dweight, float* dbias,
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

}  // namespace scull::cpu
#endif
