// Internal. Fits a run into RunConfig::memory_limit_mb.
#pragma once

#include <cstdint>

#include "scull/estimator/run_config.h"

namespace scull {

// The parts into which each batch must be split: a power of two, or the batch's size. Allocates
// no state. ResourceExhausted, with what is needed, if no split fits.
absl::StatusOr<int64_t> BatchPartsFor(const ModelFunction& model, const RunConfig& config,
                                      const Dataset& train);

}  // namespace scull
