// Gives an Executor the plan for each request, compiling it only if it is not among the most
// recently used ones.
#pragma once

#include <atomic>
#include <list>
#include <mutex>

#include "scull/executor/plan/plan.h"

namespace scull {

// Thread-safe. A plan that is dropped lives on for the runs that hold it.
class PlanCache {
 public:
  // Both must outlive the cache. `options.threads` is not 0.
  PlanCache(const Device& device, const ExecutorOptions& options)
      : device_(device), options_(options) {}

  absl::StatusOr<std::shared_ptr<const Plan>> Get(const Program& program, const TensorMap& feeds,
                                                  const std::vector<std::string>& fetches);
  int64_t compilations() const { return compilations_; }

 private:
  // All that a plan depends on, beyond the device and the options.
  using Key = std::pair<std::string, OpRegistry>;
  using Entry = std::pair<Key, std::shared_ptr<const Plan>>;

  // Null on a miss.
  std::shared_ptr<const Plan> Find(const Key& key);
  // Lets the plan share derived values, and the chip's copies of values, with the other plans.
  void AttachKeptValues(External& external);

  const Device& device_;
  const ExecutorOptions& options_;
  std::mutex mutex_;
  std::list<Entry> entries_;  // Guarded by `mutex_`. The most recently used comes first.
  KeptValues<Tensor> derived_;
  KeptValues<ChipMemory> chip_copies_;
  std::atomic<int64_t> compilations_ = 0;
};

}  // namespace scull
