// Reductions that are built from the primitive sum, maximum and minimum: means, deviations and
// positions of extremes.
#pragma once

#include "scull/operators/options.h"

namespace scull {

// Without `axes`, over the whole tensor. The mean of nothing is 0.
Var ReduceMean(const Arg& x);
Var ReduceMean(const Arg& x, const Ints& axes, bool keep_dims = false);

struct ReduceOptions {
  SCULL_OPTIONS((Ints, axes, {}, "The axes to reduce; by default all, the batch included."),
                (bool, keep_dims, false, "Keep those axes, with size 1."));
};
// The int64 number of elements that are not 0.
Var ReduceNonZero(const Arg& x, const ReduceOptions& options = {});

struct ReduceStdOptions {
  SCULL_OPTIONS((Ints, axes, {}, "The axes to reduce; by default all, the batch included."),
                (bool, keep_dims, false, "Keep those axes, with size 1."),
                (int64_t, correction, 1, "The divisor is the count minus this, and at least 1."));
};
// The standard deviation. Where it is 0, so is its gradient.
Var ReduceStd(const Arg& x, const ReduceStdOptions& options = {});

// The sum of all elements over the size of the first axis, as a WeightedMean.
Var ReduceBatchMean(const Arg& x);

struct ArgExtremeOptions {
  SCULL_OPTIONS((int64_t, axis, -1, "The axis to search."),
                (bool, keep_dims, false, "Keep that axis, with size 1."));
};
// The int64 position of the first NaN, or else of the first of the largest values.
Var ArgMax(const Arg& x, const ArgExtremeOptions& options = {});
// As ArgMax, for the smallest values.
Var ArgMin(const Arg& x, const ArgExtremeOptions& options = {});

}  // namespace scull
