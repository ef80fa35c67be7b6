// From a loss to the ops that update the parameters.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "scull/operators/gradients.h"
#include "scull/operators/options.h"

namespace scull {

// The int64 state that counts finished updates, and the default optimizer's float64 rate in a run.
inline constexpr char kStepName[] = "scull.step";
inline constexpr char kLearningRateName[] = "scull.learning_rate";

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
  Var Narrow(const Var& scalar) const;
};

struct Optimizer {
  Schedule learning_rate;
  // Returns the parameter's next value.
  std::function<Var(Update&)> rule;
  // False if the rule is wrong on some of a parameter's rows alone. Sparse gradients then get a
  // dense update, and a warning.
  bool updates_rows = true;
};

// Exceptions for the parameters whose names match a pattern (see MatchesPattern). Where several
// groups match, each setting comes from the last that has it. Matching none is an error.
struct ParameterGroup {
  std::string pattern;
  std::optional<Optimizer> optimizer;
  std::optional<double> learning_rate_scale;
  std::optional<double> weight_decay;
};

struct MinimizeOptions {
  // What to train; by default every trainable parameter.
  Vars parameters;
  std::vector<ParameterGroup> groups;
  // Runs for each update; see AccumulateGradients.
  int64_t accumulate = 1;
  std::optional<double> clip_value;
  std::optional<double> clip_norm;
  // Keeps an exponential average of the weights with this decay, which evaluation and export use.
  // The first update copies them.
  std::optional<double> average_decay;
};

// AppendBackward, the stages in gradients.h that the options ask for, and ApplyGradients.
void Minimize(const Arg& loss, const Optimizer& optimizer, const MinimizeOptions& options = {});

struct ApplyOptions {
  std::vector<ParameterGroup> groups;
  std::optional<double> average_decay;
  // A bool scalar; where it is false the run makes no update.
  Var when;
};

// Appends the updates and counts the step. A run in which `loss` or a gradient is not finite is
// refused, and changes no state. A program applies gradients once.
void ApplyGradients(const Arg& loss, const ParameterGradients& gradients,
                    const Optimizer& optimizer, const ApplyOptions& options = {});

}  // namespace scull
