#include "scull/operators/reductions.h"

#include "scull/framework/primitives.h"

namespace scull {

Var ReduceMean(const Arg& x) {
  const Var sum = ReduceSum(x);
  return sum / DimValue(x.builder(), Product(x.shape()), x.dtype());
}

Var ReduceMean(const Arg& x, const Ints& axes, bool keep_dims) {
  const Var sum = ReduceSum(x, axes, keep_dims);
  Dim count = 1;
  for (const int64_t axis : axes) count = count * x.dim(axis);
  return sum / DimValue(x.builder(), count, x.dtype());
}

Var ArgMax(const Arg& x, const ArgExtremeOptions& options) {
  const Var is_largest = Equal(x, ReduceMax(x, {options.axis}, true));
  const Var positions = Iota(x.builder(), x.shape(), options.axis);
  const Var past_end = DimValue(x.builder(), x.dim(options.axis));
  return ReduceMin(Where(is_largest | IsNan(x), positions, past_end), {options.axis},
                   options.keep_dims);
}

}  // namespace scull
