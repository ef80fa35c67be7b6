// These functions describe the steps of a compiled plan, as tables of a Report or as a trace, for
// `scull inspect` and `scull bench`.
#pragma once

#include <string>
#include <vector>

#include "scull/executor/executor.h"
#include "scull/tools/support/report.h"

namespace scull {

double FlopsOf(const PlanSummary& plan);

// Says what runs on a chip and what on the CPU. It adds the counts, the bytes that a run moves, and
// the table "placement" with a row for each step.
void AddPlacement(const PlanSummary& plan, Report& report);

// Measures the machine's peaks on that many threads. Adds them, and the rates of each kernel call
// and of each kind of kernel, slowest first.
void AddProfile(const std::vector<StepSummary>& steps, int threads, Report& report);

// JSON in Chrome's trace event format, with the calls end to end in the order of the plan.
std::string ChromeTrace(const std::vector<StepSummary>& steps);

}  // namespace scull
