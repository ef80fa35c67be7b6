// These functions check that the data and its preprocessing suit the model. A job that continues a
// run or is given stored preprocessing skips them, since its model was trained with that.
#pragma once

#include "scull/estimator/config/model/objective.h"

namespace scull {

// The vocabulary must be the imported model's, and the texts within its positions.
absl::Status CheckTextSuitsImport(const ConfigNode& text, const ConfigContext& context);

// A label in a tensor is the position of its class among the outputs. Where the imported file gives
// its classes other numbers, the job must confirm that the labels are not those.
absl::Status CheckTensorLabelsSuitImport(const ConfigNode& config, const Objective& objective,
                                         const ConfigContext& context);

// Fails the builder if the model that it holds has left a feature unread.
void CheckEveryColumnIsRead(const Preprocessing& preprocessing, Builder builder);

}  // namespace scull
