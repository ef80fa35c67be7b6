// Predicts how long a program's run would take on more cores than this machine has. PredictedRun,
// in options.h, gives the method and its limits.
#pragma once

#include <string>
#include <vector>

#include "scull/executor/plan/plan.h"
#include "scull/framework/scope.h"

namespace scull {

// The plan must use neither a chip nor other ranks. It runs a few times, on a copy of the scope.
absl::StatusOr<PredictedRun> PredictRun(const Program& program, const TensorMap& feeds,
                                        const std::vector<std::string>& fetches, Scope scope,
                                        const Device& device, ExecutorOptions options, int workers);

}  // namespace scull
