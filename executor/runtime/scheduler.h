// Runs a plan's steps on TBB, in parallel between steps and inside them.
#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "scull/executor/runtime/plan_run.h"

namespace scull {

// Thread-safe: concurrent runs share the one arena.
class Scheduler {
 public:
  using HostArena = std::function<void(const std::function<void()>&)>;

  // Makes its own arena unless `host_arena` is set.
  Scheduler(int threads, HostArena host_arena);
  ~Scheduler();

  void Run(PlanRun& run) const;
  // Runs one step after another, each with all the threads, and returns the seconds that each took.
  std::vector<double> RunTimed(PlanRun& run) const;

 private:
  struct Arena;
  std::unique_ptr<Arena> arena_;
};

}  // namespace scull
