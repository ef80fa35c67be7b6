// A PlanRun is one run of a plan. It turns a step's addresses into pointers, launches the step on
// the CPU, the chip or the queue to the other ranks, and keeps the first failure. The Scheduler
// decides when each step is launched.
#pragma once

#include <atomic>
#include <vector>

#include "scull/executor/collective/reduction_queue.h"
#include "scull/executor/plan/plan.h"

namespace scull {

class PlanRun {
 public:
  // `blocks` has a pointer for each block that an Address can name: to its bytes, or for the chip's
  // to its ScullMemory.
  PlanRun(const Plan& plan, const Device& device, std::vector<void*> blocks,
          ReductionQueue* reductions = nullptr);

  const Plan& plan() const { return plan_; }

  // Before any launch: after each step, the run is to evict those of `tensors` that the step has
  // read. They are listed by their blocks' numbers.
  void EvictAfterReading(std::vector<Tensor> tensors) { evicted_ = std::move(tensors); }

  // Thread-safe for steps that the plan leaves unordered. After a failure it skips every step but
  // the collective ones, for which the other ranks are waiting.
  //
  // The steps of a Stretch are all queued in the turn of its last.
  void Launch(int step, const cpu::Parallel& parallel);
  // The same, but it holds no step back. A run uses one of the two for all its steps.
  void LaunchAlone(int step, const cpu::Parallel& parallel);

  // Waits for the steps that the chip has queued. No launch may be under way.
  void Finish();

  // After Finish: the first failure, and whether any state may have changed.
  const absl::Status& status() const { return status_; }
  bool wrote_state() const { return wrote_state_; }
  // Whether the other ranks know of the failure.
  bool is_agreed() const { return is_agreed_; }

 private:
  absl::Status LaunchCollective(const PlanStep& step);
  absl::Status LaunchOnChip(const PlanStep& step, const cpu::Parallel& parallel) const;
  void LaunchStretch(const Stretch& stretch);
  ChipLaunch LaunchOf(const PlanStep& step) const;
  // Keeps the first failure, which was of the steps from `first` to `last`.
  void Fail(const absl::Status& status, int first, int last);
  ScullPlace PlaceOf(const Address& address) const {
    return {static_cast<ScullMemory*>(blocks_[address.block]),
            static_cast<uint64_t>(address.offset)};
  }
  std::byte* PointerTo(const Address& address) const {
    return static_cast<std::byte*>(blocks_[address.block]) + address.offset;
  }

  const Plan& plan_;
  const Device& device_;
  const std::vector<void*> blocks_;
  std::vector<Tensor> evicted_;
  std::vector<ChipRecording> replayed_;  // They must last until the chip has finished.
  ReductionQueue* const reductions_;
  bool is_agreed_ = false;
  const int64_t earlier_chip_failures_;
  std::atomic<bool> failed_ = false;
  std::atomic<bool> wrote_state_ = false;
  absl::Status status_;  // Written by whoever sets failed_.
};

}  // namespace scull
