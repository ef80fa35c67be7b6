// Internal. Runs a training batch in parts, whose gradients the program accumulates.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "scull/estimator/built_model.h"

namespace scull {

// The first fetch is the loss, which comes back for the whole batch; the others are of its last
// part. If a part is refused, the scope is as it was before the first.
absl::StatusOr<std::vector<Tensor>> RunInParts(const Executor& executor, const BuiltModel& train,
                                               const TensorMap& batch, int64_t parts,
                                               const std::vector<std::string>& fetches,
                                               Scope& scope);

// The accumulators of `train` as they are between updates.
absl::StatusOr<TensorMap> EmptyAccumulators(const Program& train);

}  // namespace scull
