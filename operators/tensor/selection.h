// Choosing between values element by element. A condition or mask is bools, or numbers of which
// all but 0 are true.
#pragma once

#include "scull/operators/options.h"

namespace scull {

// All three broadcast.
Var Select(const Arg& condition, const Arg& if_true, const Arg& if_false);

struct MaskedFillOptions {
  SCULL_OPTIONS((double, value, 0, "What goes where the mask is true."));
};
// The mask broadcasts to x's shape. Filled elements get no gradient.
Var MaskedFill(const Arg& x, const Arg& mask, const MaskedFillOptions& options = {});

struct IndexFillOptions {
  SCULL_OPTIONS((int64_t, axis, 1, "The axis that the indices run along."),
                (Ints, indices, {}, "The positions to fill; negative from the end. Required."),
                (double, value, 0, "What goes there."));
};
// Filled elements get no gradient.
Var IndexFill(const Arg& x, const IndexFillOptions& options);

}  // namespace scull
