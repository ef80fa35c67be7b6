// Runs one program on a device and on the CPU.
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
  // For the last run; by default `values`, nudged.
  std::function<TensorMap()> other_values;
};

struct Verdict : Comparison {
  // Each kind once, copies aside.
  std::vector<std::string> chip_kernels;
  // Why the CPU ran a step, if it ran any.
  std::string reason;
  absl::Status device_error;
  // Whether kernels that have not run before get the failing values right.
  bool was_right_at_first = false;

  bool failed() const { return mismatch || !device_error.ok(); }
};

// "axis=1, keep_dims=0".
std::string Describe(const Attrs& attrs);

class Judge {
 public:
  // The device runs every step that it can, whatever the copies cost.
  explicit Judge(ExecutorOptions options);

  // Runs the same kernels three times: on the values; on NaN, which stays in the chip's memory for
  // a kernel that reads its output or scratch; and on other values. Runs nothing if the chip takes
  // no step. An error is the CPU's.
  absl::StatusOr<Verdict> Try(const Trial& trial) const;

  const Executor& cpu() const { return cpu_; }

 private:
  ExecutorOptions options_;
  Executor cpu_, device_;
};

}  // namespace scull
