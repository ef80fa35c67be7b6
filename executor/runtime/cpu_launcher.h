// A CpuLauncher runs a plan's steps on the CPU: kernels, checks, loops and branches. A loop or a
// branch runs the steps of its body one after another, through a launcher of their own, and each
// kernel there may still share its work among the threads.
#pragma once

#include "scull/executor/plan/plan.h"

namespace scull {

// A view, which is cheap to make for each launch.
class CpuLauncher {
 public:
  // `blocks` has a pointer for each block that the plan's addresses can name.
  CpuLauncher(const Device& device, void* const* blocks, const cpu::Parallel& parallel)
      : device_(device), blocks_(blocks), parallel_(parallel) {}

  // An error from within a body names the op there, and the turn.
  absl::Status Launch(const PlanStep& step) const;

 private:
  class ControlRun;

  std::byte* PointerTo(const Address& address) const {
    return static_cast<std::byte*>(blocks_[address.block]) + address.offset;
  }

  const Device& device_;
  void* const* const blocks_;
  const cpu::Parallel& parallel_;
};

}  // namespace scull
