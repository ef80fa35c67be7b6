// These functions add to `scull bench --profile` a prediction of the step on more cores than the
// machine has. PredictedRun, in executor/options.h, gives the method and its limits.
#pragma once

#include <vector>

#include "scull/executor/options.h"
#include "scull/tools/support/report.h"

namespace scull {

// The value of ExecutorOptions::predicted_workers for an executor with that `threads` option: one
// worker, its own number, and those of --workers. Empty without --profile, or with --workers=none.
std::vector<int> PredictedWorkers(int threads);

// Adds the time on each number of workers, and for one of those numbers where the time is lost.
// `threads` is the number that really ran.
void AddPredictions(const std::vector<PredictedRun>& runs, int threads, Report& report);

}  // namespace scull
