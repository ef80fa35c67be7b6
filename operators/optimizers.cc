#include "scull/operators/optimizers.h"

#include "scull/framework/primitives.h"
#include "scull/operators/families.h"

namespace scull {
namespace {

double NonNegative(const Update& u, const char* name, double value) {
  CheckNonNegative(u.step().builder(), name, value);
  return value;
}

double Decay(const Update& u, const char* name, double value) {
  CheckOption(u.step().builder(), value >= 0 && value < 1, name, value, "at least 0 and below 1");
  return value;
}

Var DecayedGradient(const Update& u, double weight_decay) {
  const double decay = NonNegative(u, "weight_decay", u.WeightDecay(weight_decay));
  return decay == 0 ? u.gradient() : u.gradient() + decay * u.parameter();
}

// The slot's next value as an exponential average of `value`.
Var Average(Update& u, const char* slot, double decay, const Var& value) {
  const Var kept = decay * u.Slot(slot);
  return u.SetSlot(slot, kept + (1 - decay) * value);
}

template <typename Options>
Var AdamChange(Update& u, const Var& gradient, const Options& o) {
  const Var mean = Average(u, "exp_avg", Decay(u, "beta1", o.beta1), gradient);
  const Var square = Average(u, "exp_avg_sq", Decay(u, "beta2", o.beta2), Square(gradient));
  const Var rate = u.Narrow(u.learning_rate() / (1 - Pow(o.beta1, u.step())));
  const Var correction = u.Narrow(1 / Sqrt(1 - Pow(o.beta2, u.step())));
  return rate * (mean / (Sqrt(square) * correction + NonNegative(u, "epsilon", o.epsilon)));
}

}  // namespace

Optimizer Sgd(const SgdOptions& options) {
  return {options.learning_rate, [o = options](Update& u) {
            const Var gradient = DecayedGradient(u, o.weight_decay);
            return u.parameter() - u.Narrow(u.learning_rate()) * gradient;
          }};
}

Optimizer Momentum(const MomentumOptions& options) {
  return {options.learning_rate, [o = options](Update& u) {
            const Var kept = NonNegative(u, "momentum", o.momentum) * u.Slot("momentum");
            const Var velocity = u.SetSlot("momentum", kept + DecayedGradient(u, o.weight_decay));
            return u.parameter() - u.Narrow(u.learning_rate()) * velocity;
          }};
}

Optimizer Adam(const AdamOptions& options) {
  return {options.learning_rate, [o = options](Update& u) {
            return u.parameter() - AdamChange(u, DecayedGradient(u, o.weight_decay), o);
          }};
}

Optimizer AdamW(const AdamWOptions& options) {
  return {options.learning_rate, [o = options](Update& u) {
            const Var change = AdamChange(u, u.gradient(), o);
            const double decay = NonNegative(u, "weight_decay", u.WeightDecay(o.weight_decay));
            return u.parameter() * u.Narrow(1 - u.learning_rate() * decay) - change;
          }};
}

void AddOptimizers(Catalogue& catalogue) {
  auto& table = catalogue.optimizers;
  table.Add<SgdOptions>("sgd", "Plain gradient descent.", Sgd);
  table.Add<MomentumOptions>("momentum", "Gradient descent with momentum.", Momentum);
  table.Add<AdamOptions>("adam", "Adam.", Adam);
  table.Add<AdamWOptions>("adamw", "Adam with decoupled weight decay.", AdamW);
}

}  // namespace scull
