// These functions keep the peak memory of a training process within RunConfig::memory_limit_mb.
//
// Before the run, a MemoryForecast (memory_need.h) says what it would need. If that is too much,
// the executor gets a budget under which it recomputes values, which changes no bit. While that is
// not enough, training batches run in twice as many parts and evaluation batches are halved,
// provided that step/row_independence.h proves the results to stay the same within rounding. During
// the run the real peak (process_memory.h) is checked before each batch.
//
// Every rank must make these calls, and all get the same sizes of batches.
#pragma once

#include <map>
#include <string>

#include "scull/estimator/memory/memory_need.h"

namespace scull {

// Splits batches as little as the limit allows, and only where that changes no result. Allocates
// no state. ResourceExhausted, with a limit that would do, if nothing fits. `eval` may be null.
absl::StatusOr<BatchSizes> FitToMemoryLimit(const ModelFunction& model, const RunConfig& config,
                                            const Dataset& train, const Dataset* eval);

// What a checkpoint's state must hold for a resumed run to split its batches as this one does. The
// number of parts decides how sums are rounded, so an exact resume depends on it.
std::map<std::string, std::string> RecordOfParts(const RunConfig& config, int64_t parts);

// ResourceExhausted if the process has passed the limit after all, as a hook can make it do.
absl::Status CheckMemoryLimit(const RunConfig& config);

}  // namespace scull
