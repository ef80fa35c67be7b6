// The oracle for loops and branches that run as steps.
#pragma once

#include <algorithm>

#include "scull/executor/executor.h"
#include "scull/tests/executor/fixtures.h"

namespace scull {

// It unrolls every loop, and computes both sides of every branch.
inline Executor UnrollingExecutor() {
  struct UnrollingCpu final : Device {
    bool RunsBodies() const override { return false; }
  };
  return {{.threads = 1}, std::make_shared<UnrollingCpu>()};
}

inline int64_t CountOf(const std::string& kernel, const PlanSummary& plan) {
  return std::ranges::count(plan.steps, kernel, &StepSummary::kernel);
}

}  // namespace scull
