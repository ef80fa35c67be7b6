// Internal. Runs one program on a device and on the CPU.
#pragma once

#include <string>
#include <vector>

#include "scull/executor/executor.h"
#include "scull/tools/conform/compare.h"

namespace scull {

struct Trial {
  Program program;
  std::vector<std::string> fetches;
  TensorMap values;  // Its inputs and state.
  Rule rule = Rule::kRounded;
  // If given, for one more run of the same kernels.
  TensorMap later_values;
};

struct Verdict : Comparison {
  // Each kind once, copies aside.
  std::vector<std::string> chip_kernels;
  // Why the CPU ran a step, if it ran any.
  std::string reason;
  absl::Status device_error;
  // Whether the mismatch or error came only when the kernels ran again.
  bool was_right_at_first = false;

  bool failed() const { return mismatch || !device_error.ok(); }
};

// "axis=1, keep_dims=0".
std::string Describe(const Attrs& attrs);

class Judge {
 public:
  // The device runs every step that it can, whatever the copies cost.
  explicit Judge(ExecutorOptions options);

  // Runs three times. The second is on NaN, so that the third finds no right answer left in the
  // chip's memory. Runs nothing if the chip takes no step. An error is the CPU's.
  absl::StatusOr<Verdict> Try(const Trial& trial) const;

  const Executor& cpu() const { return cpu_; }

 private:
  Executor cpu_, device_;
};

}  // namespace scull
