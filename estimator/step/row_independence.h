// These functions prove from a program that running a batch in parts gives what the whole batch
// would. A memory limit splits batches only where they succeed.
//
// The proof lowers the program to primitives, with the batch size left open, and follows how each
// value depends on the rows. It is cautious: a program that fails may still be safe to split.
#pragma once

#include <string>

#include "scull/estimator/step/built_model.h"

namespace scull {

// Each gives "" if the proof holds, and otherwise the obstacle, in words for the user. `lengths`
// has a value for each symbol of the inputs but the batch size.

// `train` must have been built for several parts, on one rank. The proof lets random values differ.
absl::StatusOr<std::string> WhyTrainingCannotSplit(const BuiltModel& train,
                                                   const SymbolValues& lengths);

absl::StatusOr<std::string> WhyEvaluationCannotSplit(const BuiltModel& eval,
                                                     const SymbolValues& lengths);

}  // namespace scull
