// Internal. One call of Estimator::Train or TrainAndEvaluate.
#pragma once

#include "scull/estimator/estimator.h"

namespace scull {

// `eval` may be null.
absl::StatusOr<TrainResult> RunTrainLoop(const ModelFunction& model, const RunConfig& config,
                                         const Dataset& train, const Dataset* eval);

}  // namespace scull
