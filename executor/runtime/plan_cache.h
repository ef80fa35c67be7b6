// Gives an Executor the plan for each request, compiling it only if it is not among the most
// recently used ones.
#pragma once

#include <atomic>
#include <condition_variable>
#include <list>
#include <mutex>
#include <string_view>
#include <unordered_map>

#include "scull/executor/plan/plan.h"

namespace scull {

// Thread-safe. Threads that ask for one plan wait for a single compilation, which holds up no other
// thread. A plan that is dropped lives on for the runs that hold it.
class PlanCache {
 public:
  // Both must outlive the cache. `options.threads` is not 0.
  PlanCache(const Device& device, const ExecutorOptions& options)
      : device_(device), options_(options) {}

  // Sets `*is_new`, if it is given, when this call compiles the plan.
  absl::StatusOr<std::shared_ptr<const Plan>> Get(const Program& program, const TensorMap& feeds,
                                                  const std::vector<std::string>& fetches,
                                                  bool* is_new = nullptr);
  // Makes the plan the next to be dropped.
  void Demote(const Plan& plan);
  int64_t compilations() const { return compilations_; }

 private:
  // All that a plan depends on, beyond the device and the options.
  using Key = std::pair<std::string, OpRegistry>;
  using Entry = std::pair<Key, std::shared_ptr<const Plan>>;

  class Claim;

  // Gives the plan, once any compilation of it has ended. If there is none, it gives null and adds
  // the key to `compiling_`, and the caller must hold a Claim until it has called Add.
  std::shared_ptr<const Plan> FindOrClaim(const Key& key);
  void Add(const Key& key, std::shared_ptr<const Plan> plan);
  // Lets the plan share derived values, and the chip's copies of values, with the other plans.
  void AttachKeptValues(External& external);

  const Device& device_;
  const ExecutorOptions& options_;
  std::mutex mutex_;
  // These three are guarded by `mutex_`.
  std::list<Entry> entries_;  // The most recently used comes first.
  std::unordered_multimap<std::string_view, std::list<Entry>::iterator> by_request_;
  std::vector<Key> compiling_;
  std::condition_variable compilation_ended_;
  KeptValues<Tensor> derived_;
  KeptValues<ChipMemory> chip_copies_;
  std::atomic<int64_t> compilations_ = 0;
};

}  // namespace scull
