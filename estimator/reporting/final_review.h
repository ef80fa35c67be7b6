// The last thing that a run does is to have its final model reviewed (review.h).
#pragma once

#include "scull/estimator/reporting/run_log.h"

namespace scull {

// Has the config's reviewer, which must be set, examine export/final. What it finds goes to the
// hooks, to report.json and into the log's next report. Nothing here fails the run.
void ReviewFinalModel(const RunConfig& config, int64_t trained_batches, RunLog& log);

}  // namespace scull
