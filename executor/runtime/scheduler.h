// Runs a plan's steps on TBB. Steps that do not depend on each other run side by side, and each
// kernel also shares its own work among the same threads.
#pragma once

#include <optional>

#include "oneapi/tbb/global_control.h"
#include "oneapi/tbb/task_arena.h"
#include "scull/executor/runtime/plan_run.h"

namespace scull {

// Thread-safe: concurrent runs share the one TBB arena.
class Scheduler {
 public:
  // Makes its own arena unless the options give the host's. `options.threads` is not 0.
  explicit Scheduler(const ExecutorOptions& options);

  void Run(PlanRun& run);
  // Runs one step after another, each with all the threads, and returns the seconds that each took.
  std::vector<double> RunTimed(PlanRun& run);

 private:
  bool UsesThreads(const Plan& plan) const { return threads_ > 1 && plan.worth_threads; }
  void InArena(const std::function<void()>& work);

  int threads_;
  const cpu::Parallel parallel_;  // It points to `threads_`.
  const decltype(ExecutorOptions::host_arena) host_arena_;
  std::optional<tbb::global_control> permission_;
  std::optional<tbb::task_arena> own_arena_;
};

}  // namespace scull
