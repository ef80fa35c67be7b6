// Internal. One run of a plan: its memory, and the launching of its steps.
#pragma once

#include <atomic>
#include <vector>

#include "scull/executor/plan.h"

namespace scull {

class PlanRun {
 public:
  // `blocks` has a pointer for each block that an Address can name.
  PlanRun(const Plan& plan, const Device& device, std::vector<std::byte*> blocks)
      : plan_(plan), device_(device), blocks_(std::move(blocks)) {}

  const Plan& plan() const { return plan_; }

  // Thread-safe for steps that the plan leaves unordered. After a failure, does nothing.
  void Launch(int step, const cpu::Parallel& parallel);

  // Once no launch is under way: the first failure, and whether any state may have changed.
  const absl::Status& status() const { return status_; }
  bool wrote_state() const { return wrote_state_; }

 private:
  const Plan& plan_;
  const Device& device_;
  const std::vector<std::byte*> blocks_;
  std::atomic<bool> failed_ = false;
  std::atomic<bool> wrote_state_ = false;
  absl::Status status_;  // Written by whoever sets failed_.
};

}  // namespace scull
