// Runs compiled plans. A Runner finds the memory for each run, hands its steps to the Scheduler,
// and settles the scope afterwards. It owns what the runs share: the threads, the pools of arenas,
// and the queue to the other ranks.
#pragma once

#include "scull/executor/runtime/arena_pool.h"
#include "scull/executor/runtime/scheduler.h"
#include "scull/framework/scope.h"

namespace scull {

// Thread-safe.
class Runner {
 public:
  // The device must outlive the runner. `options.threads` is not 0.
  Runner(const Device& device, const ExecutorOptions& options);

  // Returns the fetches. `writable` is `scope`, or null if the plan may not write state. With
  // `seconds`, the steps run one after another, and it gets the time of each.
  absl::StatusOr<std::vector<Tensor>> Run(const Plan& plan, const TensorMap& feeds,
                                          const Scope& scope, Scope* writable,
                                          std::vector<double>* seconds = nullptr);
  // Runs a plan that other ranks run too. If it failed to compile, or fails where they cannot
  // learn of it, this rank abandons them, because they would wait for it for ever.
  absl::StatusOr<std::vector<Tensor>> RunWithOthers(
      const absl::StatusOr<std::shared_ptr<const Plan>>& plan, const TensorMap& feeds,
      Scope& scope);

  CommunicationStats communication() const;

 private:
  // What one run holds on to, beside the state.
  struct Memory {
    std::vector<void*> blocks;  // As PlanRun takes them.
    std::vector<Tensor> derived;
    std::vector<Tensor> prepared;  // Made when the first derived value is found to be out of date.
    std::vector<ChipMemory> chip_copies;
    std::vector<ArenaPool::Block> chip_arena;
  };

  // The memory of anything but state; null for a fetch.
  absl::StatusOr<void*> Bind(const External& external, const Plan& plan, const TensorMap& feeds,
                             const Scope& scope, Memory& memory);

  const Device& device_;
  Scheduler scheduler_;
  std::optional<ReductionQueue> reductions_;  // Only with several ranks.
  std::atomic<bool> has_agreed_ = false;  // Whether the other ranks know that the last run failed.
  ArenaPool arenas_, chip_arenas_;
};

}  // namespace scull
