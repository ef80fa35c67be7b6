// What runs where, for `scull inspect --device`.
#pragma once

#include "scull/executor/executor.h"
#include "scull/tools/support/report.h"

namespace scull {

// Adds the counts, the bytes that a run moves, and the table "placement" with a row for each step.
void AddPlacement(const PlanSummary& plan, Report& report);

}  // namespace scull
