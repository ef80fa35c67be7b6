// Internal. Evaluates a model whose program has been rewritten since its export, as by
// quantisation.
#pragma once

#include "scull/estimator/built_model.h"

namespace scull {

// `eval` with its loss and metrics reading the values of `rewritten`, which was made from `predict`
// and keeps the names of the values that it still has.
absl::StatusOr<BuiltModel> GraftEvaluation(BuiltModel eval, const Program& predict,
                                           const Program& rewritten);

}  // namespace scull
