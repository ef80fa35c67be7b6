// Reductions beyond the primitive sum, maximum and minimum.
#pragma once

#include "scull/operators/options.h"

namespace scull {

// Without `axes`, over the whole tensor.
Var ReduceMean(const Arg& x);
Var ReduceMean(const Arg& x, const Ints& axes, bool keep_dims = false);

struct ArgExtremeOptions {
  SCULL_OPTIONS((int64_t, axis, -1, "The axis to search."),
                (bool, keep_dims, false, "Keep that axis, with size 1."));
};
// The int64 position of the first NaN, or else of the first of the largest values.
Var ArgMax(const Arg& x, const ArgExtremeOptions& options = {});

}  // namespace scull
