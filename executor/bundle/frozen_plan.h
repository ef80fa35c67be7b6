// A model compiled for fixed shapes, with every value that no call changes worked out.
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
  int external;  // -1 for an input whose shape alone is read.
};

struct FrozenPlan {
  // Each external that is no feed and no fetch has its value in `constant`.
  Plan plan;
  std::vector<Port> inputs, outputs;
};

absl::StatusOr<FrozenPlan> FreezePlan(const Program& program, const TensorMap& weights,
                                      const TensorMap& feeds, const Signature& signature,
                                      int threads);

}  // namespace scull::bundling
