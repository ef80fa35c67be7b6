// Layers that rearrange elements.
#pragma once

#include "scull/operators/options.h"

namespace scull {

struct FlattenOptions {
  SCULL_OPTIONS((int64_t, axis, 1, "The first of the axes that become one."));
};
Var Flatten(const Arg& x, const FlattenOptions& options = {});

}  // namespace scull
