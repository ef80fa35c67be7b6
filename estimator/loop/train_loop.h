// The train loop is the body of Estimator::Train and TrainAndEvaluate.
#pragma once

#include "scull/estimator/loop/model_directory.h"
#include "scull/estimator/loop/train_result.h"

namespace scull {

// `eval` may be null. `warnings` is among the config's hooks.
absl::StatusOr<TrainResult> RunTrainLoop(const ModelFunction& model, const RunConfig& config,
                                         const Dataset& train, const Dataset* eval,
                                         const WarningList& warnings);

}  // namespace scull
