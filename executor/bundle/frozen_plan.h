// Compiles a model for fixed shapes, and works out every value that no call changes, such as packed
// weights. source.cc prints the result.
#pragma once

#include <string>
#include <vector>

#include "scull/executor/plan/plan.h"

namespace scull::bundling {

// An input or an output.
struct Port {
  std::string name;
  DType dtype;
  Ints dims;
  int external;  // Its index in Plan::externals; -1 for an input whose shape alone is read.
};

struct FrozenPlan {
  // Each external that is no feed and no fetch has its value in `constant`.
  Plan plan;
  std::vector<Port> inputs, outputs;
};

// The plan is for the CPU, on at most `threads` threads. Only the feeds' types and shapes are read.
absl::StatusOr<FrozenPlan> FreezePlan(const Program& program, const TensorMap& weights,
                                      const TensorMap& feeds, const Signature& signature,
                                      int threads);

}  // namespace scull::bundling
