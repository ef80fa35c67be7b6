// From a loss to the ops that update the parameters.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "scull/framework/backward.h"
#include "scull/operators/options.h"

namespace scull {

// The int64 state that counts finished updates, and the float64 rate that a step uses.
inline constexpr char kStepName[] = "scull.step";
inline constexpr char kLearningRateName[] = "scull.learning_rate";

// One parameter's update, as an optimizer's rule sees it.
class Update {
 public:
  virtual ~Update() = default;

  virtual Var parameter() const = 0;
  virtual Var gradient() const = 0;
  // Float64 scalars. The step is 1 in the first update.
  virtual Var learning_rate() const = 0;
  virtual Var step() const = 0;

  // The optimizer's state "parameter.name", shaped like the parameter, before this update.
  virtual Var Slot(const std::string& name, double initial = 0) = 0;
  // Gives a slot its next value, and returns that value.
  virtual Var SetSlot(const std::string& name, const Var& value) = 0;

  // A float64 scalar in the parameter's type. Scalars are worked out in float64, as PyTorch's are.
  Var Narrow(const Var& scalar) const;
};

struct Optimizer {
  Schedule learning_rate;
  // Returns the parameter's next value.
  std::function<Var(Update&)> rule;
};

struct MinimizeOptions {
  // What to train; by default every trainable parameter.
  Vars parameters;
};

// AppendBackward, then ApplyGradients.
void Minimize(const Arg& loss, const Optimizer& optimizer, const MinimizeOptions& options = {});

// Appends the updates and counts the step. A run whose `loss` is not finite is refused, and changes
// no state. A program applies gradients once.
void ApplyGradients(const Arg& loss, const std::vector<ParameterGradient>& gradients,
                    const Optimizer& optimizer);

}  // namespace scull
