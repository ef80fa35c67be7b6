// An optimizer is a learning rate and a rule that builds one parameter's next value. This header
// has what a rule is written against; optimizers.h has the standard rules.
#pragma once

#include "scull/framework/primitives.h"
#include "scull/operators/options.h"

namespace scull {

// One parameter's update, as an optimizer's rule sees it. In a sparse update the parameter, the
// gradient and the slots hold only the rows that the step touched.
class Update {
 public:
  virtual ~Update() = default;

  virtual Var parameter() const = 0;
  virtual Var gradient() const = 0;
  // Float64 scalars. The step is 1 in the first update.
  virtual Var learning_rate() const = 0;
  virtual Var step() const = 0;
  // The decay that a ParameterGroup gives this parameter, or else the optimizer's `own`.
  virtual double WeightDecay(double own) const = 0;

  // The optimizer's state "parameter.name", shaped like the parameter, before this update.
  virtual Var Slot(const std::string& name, double initial = 0) = 0;
  // Gives a slot its next value, and returns that value.
  virtual Var SetSlot(const std::string& name, const Var& value) = 0;
  // The slot "average", which starts as the parameter does, and which evaluation and export then
  // read in the parameter's place.
  virtual Var AverageSlot() = 0;

  // A float64 scalar in the parameter's type. Scalars are worked out in float64, as PyTorch's are.
  Var Narrow(const Var& scalar) const { return Cast(scalar, gradient().dtype()); }
};

struct Optimizer {
  Schedule learning_rate;
  // Returns the parameter's next value.
  std::function<Var(Update&)> rule;
  // False if the rule is wrong on some of a parameter's rows alone. Sparse gradients then get a
  // dense update, and a warning.
  bool updates_rows = true;
};

}  // namespace scull
