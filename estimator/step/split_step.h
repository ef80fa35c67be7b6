// RunInParts runs a training batch in parts, in turn to save memory or side by side on several
// ranks. The program itself combines the gradients of the parts.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "scull/estimator/step/built_model.h"
#include "scull/estimator/step/team.h"
#include "scull/executor/executor.h"

namespace scull {

// Runs this rank's rows in `parts` parts.
//
// The first fetch is the loss, which comes back for the whole batch; the others are of its last
// part. If a part is refused, the scope is as it was before the first.
absl::StatusOr<std::vector<Tensor>> RunInParts(const Executor& executor, const Program& train,
                                               const TensorMap& batch, int64_t parts,
                                               const Team& team,
                                               const std::vector<std::string>& fetches,
                                               Scope& scope);

// Feeds the place of these rows in the whole batch, if the program takes that as an input.
void FeedRowOffset(const Program& train, int64_t first_row, TensorMap& feeds);

// The accumulators of `train` as they are between updates.
absl::StatusOr<TensorMap> EmptyAccumulators(const Program& train);

}  // namespace scull
