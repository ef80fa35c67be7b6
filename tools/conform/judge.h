// A Judge runs one program on a device and on the CPU, and gives a verdict on the device's results.
// The checks of ops and of models are both built on it.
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
  Closeness rule = Closeness::kRounded;
  // Gives the values for the last of the three runs. By default they are `values`, nudged.
  std::function<TensorMap()> other_values;
};

struct Verdict : Comparison {
  // The names of the kernels that the chip ran, each once, without the copies to and from it.
  std::vector<std::string> chip_kernels;
  // Why the CPU ran a step, if it ran any.
  std::string reason;
  absl::Status device_error;
  // Set if the last run failed, but a fresh executor gets the same values right. The fault then
  // lies in something that a kernel keeps from one run to the next.
  bool was_right_at_first = false;

  bool failed() const { return mismatch || !device_error.ok(); }
};

// Gives text such as "axis=1, keep_dims=0".
std::string Describe(const Attrs& attrs);

class Judge {
 public:
  // The device runs every step that it can, whatever the copies cost. It runs a trial of
  // Closeness::kMixed in bfloat16, and the CPU always runs in float32.
  explicit Judge(ExecutorOptions options);

  // Runs the same kernels three times: on the values; on NaN, which stays in the chip's memory for
  // a kernel that reads its output or scratch; and on other values. Runs nothing if the chip takes
  // no step. A returned error is the CPU's; the device's is in the verdict.
  absl::StatusOr<Verdict> Try(const Trial& trial) const;

  const Executor& cpu() const { return cpu_; }

 private:
  ExecutorOptions options_;
  Executor cpu_, device_, device_in_bfloat16_;
};

}  // namespace scull
