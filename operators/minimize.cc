#include "scull/operators/minimize.h"

#include "scull/framework/primitives.h"
#include "scull/operators/initializers.h"

namespace scull {
namespace {

// Works in the parameter's own name scope.
class DenseUpdate : public Update {
 public:
  DenseUpdate(ParameterGradient pair, Var learning_rate, Var step)
      : pair_(std::move(pair)), learning_rate_(std::move(learning_rate)), step_(std::move(step)) {}

  Var parameter() const override { return pair_.parameter; }
  Var gradient() const override { return pair_.gradient; }
  Var learning_rate() const override { return learning_rate_; }
  Var step() const override { return step_; }

  Var Slot(const std::string& name, double initial) override {
    return step_.builder().State(name, ToInts(parameter().shape()), ConstantInit(initial),
                                 parameter().dtype());
  }

  Var SetSlot(const std::string& name, const Var& value) override {
    step_.builder().Assign(Slot(name, 0), value);
    return value;
  }

 private:
  ParameterGradient pair_;
  Var learning_rate_;
  Var step_;
};

}  // namespace

Var Update::Narrow(const Var& scalar) const { return Cast(scalar, parameter().dtype()); }

void Minimize(const Arg& loss, const Optimizer& optimizer, const MinimizeOptions& options) {
  ApplyGradients(loss, AppendBackward(loss, options.parameters), optimizer);
}

void ApplyGradients(const Arg& loss, const std::vector<ParameterGradient>& gradients,
                    const Optimizer& optimizer) {
  Builder builder = loss.builder();
  const auto in_role = builder.InRole(Role::kOptimize);
  const auto in_root = builder.InRootScope();
  if (!optimizer.rule) builder.Fail("the optimizer has no rule");
  if (builder.Find(kLearningRateName)) builder.Fail("the program already applies gradients");
  if (const auto rate = optimizer.learning_rate.constant()) {
    CheckNonNegative(builder, "learning_rate", *rate);
  }
  if (!builder.status().ok()) return;

  const Var finished = builder.State(kStepName, {}, ConstantInit(0), DType::kInt64);
  const Var next = finished + 1;
  // Every check precedes every write, so guarding one write guards them all.
  const Var value = Reshape(loss, {});
  builder.Assign(finished, Checked(next, IsFinite(value), "the loss is {0}", {value}));
  const Var scheduled = optimizer.learning_rate(Cast(finished, DType::kFloat64));
  const Var rate = builder.Name(kLearningRateName, Cast(scheduled, DType::kFloat64));
  const Var step = Cast(next, DType::kFloat64);

  for (const ParameterGradient& pair : gradients) {
    const auto in_scope = builder.InScope(pair.parameter.name());
    DenseUpdate update(pair, rate, step);
    builder.Assign(pair.parameter, optimizer.rule(update));
  }
}

}  // namespace scull
