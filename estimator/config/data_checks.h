// Internal. Checks that the preprocessing of a table suits the model. A job that is given stored
// preprocessing skips them, since its model was trained with that.
#pragma once

#include <string>

#include "scull/estimator/config/context.h"

namespace scull {

// The vocabulary must be the imported model's, and the texts within its positions.
absl::Status CheckTextSuitsImport(const ConfigNode& text, const ConfigContext& context);

// Fails the builder if the model that it holds has left a feature unread.
void CheckEveryColumnIsRead(const Preprocessing& preprocessing, Builder builder);

}  // namespace scull
