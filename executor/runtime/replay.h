// Replay simulates the Scheduler on a machine with any number of cores. It is given how long each
// piece of a plan's work takes, and reads no clock.
#pragma once

#include <vector>

#include "scull/executor/plan/plan.h"

namespace scull {

// The work of one step: stretches on one thread, with a parallel loop between each two.
struct StepTimes {
  std::vector<double> serial;              // In seconds. It has one entry more than `loops`.
  std::vector<std::vector<double>> loops;  // The seconds of each task.

  double SerialSeconds() const;
  double TotalSeconds() const;
};

// What the simulated machine pays for sharing work, in seconds. These are round figures for TBB on
// a server, not measurements of this machine.
struct SharingCosts {
  // From when a thread offers work until an idle one starts on it. A parallel loop is offered as a
  // binary tree, and pays this for each level.
  double hand_over = 1.5e-6;
  // From the end of a loop's last task until its step goes on.
  double join = 1.5e-6;
  // For taking each task.
  double claim = 0.05e-6;
  // A thread that has been idle for `sleep_after` takes `wake` longer to start.
  double sleep_after = 200e-6;
  double wake = 50e-6;
};

// `times` has an entry for each step of the plan. Leaves out the names, kernels and sizes in bytes.
PredictedRun Replay(const Plan& plan, const std::vector<StepTimes>& times, int workers,
                    const SharingCosts& costs = {});

}  // namespace scull
