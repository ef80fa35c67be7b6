// An exported model may have another program than the one that the model function builds, as it has
// after quantisation. To evaluate it, the ops of the loss and the metrics are grafted onto that
// program.
#pragma once

#include <cstdint>

#include "scull/estimator/step/built_model.h"

namespace scull {

// Which values of the two programs are known to mean the same.
enum class GraftAt : uint8_t {
  kOutputs,     // The outputs of the same name.
  kEveryValue,  // All of the same name, since one program was rewritten from the other.
};

// `eval` with its loss and metrics reading the values of `rewritten` in place of those of
// `predict`. It is an error if they would also need a weight.
absl::StatusOr<BuiltModel> GraftEvaluation(BuiltModel eval, const Program& predict,
                                           const Program& rewritten, GraftAt where);

}  // namespace scull
