#include "scull/operators/tensor/reductions.h"

#include "scull/framework/primitives.h"
#include "scull/operators/families.h"
#include "scull/operators/losses/weighted_mean.h"
#include "scull/operators/tensor/layer_inputs.h"

namespace scull {
namespace {

using Reduction = Var (*)(const Arg&, const Ints&, bool);

Ints AxesOrAll(const Var& x, const Ints& axes) {
  return axes.empty() ? AxisRange(0, x.rank()) : axes;
}

// The number of elements along `axes`, less `correction`, and at least 1.
Var Divisor(const Var& x, const Ints& axes, int64_t correction = 0) {
  Dim count = 1;
  for (const int64_t axis : axes) count = count * x.dim(axis);
  return DimValue(x.builder(), Max(count - correction, Dim(1)), x.dtype());
}

Var FirstPositionOf(Reduction extreme, const Var& x, const ArgExtremeOptions& options) {
  const Var is_extreme = Equal(x, extreme(x, {options.axis}, true));
  const Var positions = Iota(x.builder(), x.shape(), options.axis);
  const Var past_end = DimValue(x.builder(), x.dim(options.axis));
  return ReduceMin(Where(is_extreme | IsNan(x), positions, past_end), {options.axis},
                   options.keep_dims);
}

// The rest serves the catalogue.

// Narrow integers would wrap, and bools cannot be added.
Var Summable(const Var& x) { return IsFloat(x.dtype()) ? x : Cast(x, DType::kInt64); }

Var WideSum(const Arg& x, const Ints& axes, bool keep_dims) {
  return ReduceSum(Summable(x), axes, keep_dims);
}

Var FloatMean(const Arg& x, const Ints& axes, bool keep_dims) {
  return ReduceMean(AsFloats(x), axes, keep_dims);
}

auto AsLayer(Reduction reduce) {
  return [reduce](const Var& x, const ReduceOptions& options) {
    return reduce(x, AxesOrAll(x, options.axes), options.keep_dims);
  };
}

struct CumSumOptions {
  SCULL_OPTIONS((int64_t, axis, -1, "The axis to sum along."));
};

}  // namespace

Var ReduceMean(const Arg& x) { return ReduceMean(x, AxesOrAll(x, {})); }

Var ReduceMean(const Arg& x, const Ints& axes, bool keep_dims) {
  const Var sum = ReduceSum(x, axes, keep_dims);
  return sum / Divisor(x, axes);
}

Var ReduceNonZero(const Arg& x, const ReduceOptions& options) {
  return WideSum(NotEqual(x, 0), AxesOrAll(x, options.axes), options.keep_dims);
}

Var ReduceStd(const Arg& x, const ReduceStdOptions& options) {
  CheckOption(x.builder(), options.correction >= 0, "correction", options.correction, "0 or more");
  const Ints axes = AxesOrAll(x, options.axes);
  const Var squares = ReduceSum(Square(x - ReduceMean(x, axes, true)), axes, options.keep_dims);
  const Var variance = squares / Divisor(x, axes, options.correction);
  const Var flat = Equal(variance, 0);  // The square root's slope is infinite there.
  return Where(flat, 0, Sqrt(Where(flat, 1, variance)));
}

Var ReduceBatchMean(const Arg& x) {
  const Var sum = ReduceSum(x);
  return WeightedMean(sum, DimValue(x.builder(), x.dim(0), x.dtype()));
}

Var ArgMax(const Arg& x, const ArgExtremeOptions& options) {
  return FirstPositionOf(ReduceMax, x, options);
}

Var ArgMin(const Arg& x, const ArgExtremeOptions& options) {
  return FirstPositionOf(ReduceMin, x, options);
}

void AddReductions(Catalogue& catalogue) {
  catalogue.AddLayer<ArgExtremeOptions>("argmax", "The position of the largest value.", ArgMax);
  catalogue.AddLayer<ArgExtremeOptions>("argmin", "The position of the smallest value.", ArgMin);
  catalogue.AddLayer<CumSumOptions>(
      "cumsum", "Running sums; integers become int64.",
      [](const Var& x, const CumSumOptions& options) { return CumSum(Summable(x), options.axis); });
  catalogue.AddLayer<ReduceOptions>("reduce_max", "The largest value.", AsLayer(ReduceMax));
  catalogue.AddLayer<ReduceOptions>("reduce_min", "The smallest value.", AsLayer(ReduceMin));
  catalogue.AddLayer<ReduceOptions>("reduce_sum", "The sum; integers become int64.",
                                    AsLayer(WideSum));
  catalogue.AddLayer<ReduceOptions>("reduce_mean", "The mean.", AsLayer(FloatMean));
  catalogue.AddLayer<ReduceOptions>("reduce_non_zero", "How many values are not 0.", ReduceNonZero);
  catalogue.AddLayer<ReduceStdOptions>("reduce_std", "The standard deviation.",
                                       [](const Var& x, const ReduceStdOptions& options) {
                                         return ReduceStd(AsFloats(x), options);
                                       });
  catalogue.AddLayer("reduce_batch_mean", "The total sum over the batch size.",
                     [](const Var& x) { return ReduceBatchMean(AsFloats(x)); });
}

}  // namespace scull
