// Compiles the plans that a ShapePolicy will choose, before any call needs them.
#pragma once

#include <functional>

#include "scull/estimator/shapes/shape_policy.h"

namespace scull {

struct WarmLimits {
  int64_t most_rows = 1;
  int64_t longest = 1;
  // More would push the first ones out of the cache.
  int64_t most_plans = 1;
  // Asked before each plan.
  std::function<bool()> should_stop;
};

// `example` gives the free sizes that cannot be padded, and may be empty; see WarmOptions.
absl::Status WarmUp(const ShapePolicy& policy, const WarmLimits& limits, const TensorMap& example,
                    const Executor& executor, const Scope& scope);

}  // namespace scull
