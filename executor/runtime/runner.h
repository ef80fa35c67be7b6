// Runs compiled plans. A Runner finds the memory for each run, hands its steps to the Scheduler,
// and settles the scope afterwards. It owns what the runs share: the threads, the pools of arenas,
// and the queue to the other ranks.
#pragma once

#include <functional>
#include <memory>
#include <mutex>
#include <vector>

#include "scull/executor/runtime/scheduler.h"
#include "scull/framework/scope.h"

namespace scull {

// Keeps blocks of working memory between runs. Each run leases a block and returns it, so a
// training loop allocates once. It holds no more blocks than have been leased at once, and is
// thread-safe.
class ArenaPool {
 public:
  struct Block {
    std::shared_ptr<void> memory;
    size_t bytes = 0;
  };

  // Gives a block of at least `bytes`. `device`, which allocates it if need be, is a Device or a
  // Chip, and the same in every call.
  absl::StatusOr<Block> Lease(size_t bytes, const auto& device) {
    Block block;
    if (const std::lock_guard lock(mutex_); !idle_.empty()) {
      block = std::move(idle_.back());
      idle_.pop_back();
    }
    if (block.memory != nullptr && block.bytes >= bytes) return block;
    block = {nullptr, bytes};  // Frees the smaller block before the larger is made.
    SCULL_ASSIGN_OR_RETURN(block.memory, device.Allocate(bytes));
    return block;
  }

  void Return(Block block) {
    const std::lock_guard lock(mutex_);
    idle_.push_back(std::move(block));
  }

 private:
  std::mutex mutex_;
  std::vector<Block> idle_;
};

// Thread-safe.
class Runner {
 public:
  // The device must outlive the runner. `options.threads` is not 0.
  Runner(const Device& device, const ExecutorOptions& options);

  // Launches all of a run's steps in a way of its own, as to time them.
  using Driver = std::function<void(PlanRun& run, Scheduler& scheduler)>;

  // Returns the fetches. `writable` is `scope`, or null if the plan may not write state. A `driver`
  // takes the place of Scheduler::Run.
  absl::StatusOr<std::vector<Tensor>> Run(const Plan& plan, const TensorMap& feeds,
                                          const Scope& scope, Scope* writable,
                                          const Driver& driver = nullptr);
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
