// These functions join tensors along an axis, and cut them apart.
#pragma once

#include "scull/operators/options.h"

namespace scull {

struct JoinOptions {
  SCULL_OPTIONS((int64_t, axis, 1, "The axis to join along."));
};
Var Concat(const Vars& parts, const JoinOptions& options = {},
           Builder::Caller caller = Builder::Caller::current());
// Joins along a new axis.
Var Stack(const Vars& parts, const JoinOptions& options = {},
          Builder::Caller caller = Builder::Caller::current());

struct SplitOptions {
  SCULL_OPTIONS((int64_t, axis, 1, "The axis to cut."),
                (int64_t, parts, 0, "The number of equal parts, unless sizes are given."),
                (Ints, sizes, {}, "Each part's size; one may be -1, for the rest."));
};
// After an error it still returns as many Vars as were asked for, and at least one.
Vars Split(const Arg& x, const SplitOptions& options);
// The slices along an axis of constant size, each without that axis. If `x` is poisoned or the size
// is not constant, any index that could be valid gives a poisoned Var.
Vars Unstack(const Arg& x, int64_t axis);

}  // namespace scull
