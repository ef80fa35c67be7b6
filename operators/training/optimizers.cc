#include "scull/operators/training/optimizers.h"

#include <cmath>

#include "scull/framework/primitives.h"
#include "scull/operators/families.h"
#include "scull/operators/tensor/element_wise.h"
#include "scull/operators/tensor/layer_inputs.h"
#include "scull/operators/training/finite_checks.h"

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

// The slot "momentum" after `push` is added to what is kept of it.
Var Velocity(Update& u, double momentum, const Var& push) {
  const Var kept = NonNegative(u, "momentum", momentum) * u.Slot("momentum");
  return u.SetSlot("momentum", kept + push);
}

// The parameter after a step against `direction`, at a float64 rate.
Var Descended(const Update& u, const Var& rate, const Var& direction) {
  const Var change = u.Narrow(rate) * direction;
  return u.parameter() - change;
}

// The parameter after decoupled weight decay.
Var Shrunk(const Update& u, double weight_decay) {
  const double decay = NonNegative(u, "weight_decay", u.WeightDecay(weight_decay));
  const Var kept = u.Narrow(1 - u.learning_rate() * decay);
  return u.parameter() * kept;
}

// Adam's direction is mean / spread / mean_bias.
struct Moments {
  Var mean, spread;
  Var mean_bias;  // A float64 scalar.
};

template <typename Options>
Moments AdamMoments(Update& u, const Var& gradient, const Options& o) {
  const Var mean = Average(u, "exp_avg", Decay(u, "beta1", o.beta1), gradient);
  const Var square = Average(u, "exp_avg_sq", Decay(u, "beta2", o.beta2), Square(gradient));
  const Var correction = u.Narrow(1 / Sqrt(1 - Pow(o.beta2, u.step())));
  return {mean, Sqrt(square) * correction + NonNegative(u, "epsilon", o.epsilon),
          1 - Pow(o.beta1, u.step())};
}

template <typename Options>
Var AdamChange(Update& u, const Var& gradient, const Options& o) {
  const Moments moments = AdamMoments(u, gradient, o);
  const Var rate = u.Narrow(u.learning_rate() / moments.mean_bias);
  return rate * (moments.mean / moments.spread);
}

Var AdamaxRule(Update& u, const AdamaxOptions& o) {
  const Var gradient = DecayedGradient(u, o.weight_decay);
  const Var mean = Average(u, "exp_avg", Decay(u, "beta1", o.beta1), gradient);
  const Var kept = Decay(u, "beta2", o.beta2) * u.Slot("exp_inf");
  const Var largest =
      u.SetSlot("exp_inf", Maximum(kept, Abs(gradient) + NonNegative(u, "epsilon", o.epsilon)));
  const Var rate = u.learning_rate() / (1 - Pow(o.beta1, u.step()));
  return Descended(u, rate, mean / largest);
}

Var AdagradRule(Update& u, const AdagradOptions& o) {
  const Var gradient = DecayedGradient(u, o.weight_decay);
  const Var before = u.Slot("sum", NonNegative(u, "initial_accumulator", o.initial_accumulator));
  const Var sum = u.SetSlot("sum", before + Square(gradient));
  const double decay = NonNegative(u, "learning_rate_decay", o.learning_rate_decay);
  const Var rate = u.learning_rate() / (1 + (u.step() - 1) * decay);
  return Descended(u, rate, gradient / (Sqrt(sum) + NonNegative(u, "epsilon", o.epsilon)));
}

Var AdadeltaRule(Update& u, const AdadeltaOptions& o) {
  const Var gradient = DecayedGradient(u, o.weight_decay);
  const double epsilon = NonNegative(u, "epsilon", o.epsilon);
  const Var spread =
      Sqrt(Average(u, "square_avg", Decay(u, "rho", o.rho), Square(gradient)) + epsilon);
  const Var delta = Sqrt(u.Slot("acc_delta") + epsilon) / spread * gradient;
  Average(u, "acc_delta", o.rho, Square(delta));
  return Descended(u, u.learning_rate(), delta);
}

Var RmsPropRule(Update& u, const RmsPropOptions& o) {
  const Var gradient = DecayedGradient(u, o.weight_decay);
  Var variance = Average(u, "square_avg", Decay(u, "alpha", o.alpha), Square(gradient));
  // Rounding can take the difference below 0.
  if (o.centered)
    variance = Maximum(variance - Square(Average(u, "grad_avg", o.alpha, gradient)), 0);
  const Var push = gradient / (Sqrt(variance) + NonNegative(u, "epsilon", o.epsilon));
  return Descended(u, u.learning_rate(), o.momentum == 0 ? push : Velocity(u, o.momentum, push));
}

Var RPropRule(Update& u, const RPropOptions& o) {
  const Builder builder = u.step().builder();
  CheckOption(builder, o.eta_minus > 0 && o.eta_minus < 1, "eta_minus", o.eta_minus,
              "above 0 and below 1");
  CheckOption(builder, o.eta_plus > 1 && std::isfinite(o.eta_plus), "eta_plus", o.eta_plus,
              "more than 1");
  CheckOption(builder, o.min_step > 0 && o.min_step <= o.max_step, "min_step", o.min_step,
              Text("above 0 and no more than max_step, which is ", o.max_step));
  const Var gradient = DecayedGradient(u, o.weight_decay);
  const Var agreement = gradient * u.Slot("prev");
  const Var turned = agreement < 0;
  // A stored step of 0 marks a weight's first update, which for a sparse row may come at any time.
  const Var stored = u.Slot("step_size");
  const Var first = u.Narrow(u.learning_rate());
  Var size = Where(stored > 0, stored, first);
  const Var grown = size * o.eta_plus;
  size = Where(turned, size * o.eta_minus, size);
  size = u.SetSlot("step_size", Clamp(Where(agreement > 0, grown, size), {o.min_step, o.max_step}));
  const Var followed = u.SetSlot("prev", Where(turned, 0, gradient));
  const Var sign = followed / Abs(followed);
  const Var change = sign * size;
  const Var applied = Where(Equal(followed, 0), 0, change);
  return u.parameter() - applied;
}

Var AsgdRule(Update& u, const AsgdOptions& o) {
  CheckOption(u.step().builder(), o.t0 >= 0, "t0", o.t0, "0 or more");
  const Var finished = u.step() - 1;
  const Var slowing = 1 + NonNegative(u, "lambd", o.lambd) * u.learning_rate() * finished;
  const Var rate = u.learning_rate() / Pow(slowing, NonNegative(u, "alpha", o.alpha));
  const Var gradient = DecayedGradient(u, o.weight_decay);
  Var next = Descended(u, rate, gradient + o.lambd * u.parameter());
  const Var share = 1 / Maximum(finished - o.t0, 1);
  const Var average = u.AverageSlot();
  const Var kept = u.Narrow(1 - share) * average;
  u.SetSlot("average", kept + u.Narrow(share) * next);
  return next;
}

Var LambRule(Update& u, const LambOptions& o) {
  const Moments moments = AdamMoments(u, u.gradient(), o);
  const Var ratio = moments.mean / moments.spread;
  const Var adam = ratio / u.Narrow(moments.mean_bias);
  const Var direction =
      adam + NonNegative(u, "weight_decay", u.WeightDecay(o.weight_decay)) * u.parameter();
  const auto norm = [](const Var& x) { return Sqrt(Cast(ReduceSum(Square(x)), DType::kFloat64)); };
  const Var size = norm(u.parameter()), length = norm(direction);
  const Var trust = size / length;
  return Descended(u, u.learning_rate() * Where(Minimum(size, length) > 0, trust, 1), direction);
}

// A unit with a single weight would be left with no gradient at all, so it keeps its own.
Var Centralized(const Var& gradient) {
  if (gradient.rank() < 2) return gradient;
  const Dim per_unit = Product(Resized(gradient, 0, 1));
  if (per_unit == 1) return gradient;
  return gradient - SumTo(gradient, OnlyAlong(gradient, 0, gradient.dim(0))) / per_unit.value();
}

Var RAdamChange(Update& u, const Var& gradient, const RangerOptions& o) {
  // Below this length of the squares' average, their variance is too large to divide by them.
  constexpr double kShortestAverage = 5;
  const Moments moments = AdamMoments(u, gradient, o);
  const double limit = 2 / (1 - o.beta2) - 1;
  const Var power = Pow(o.beta2, u.step());
  const Var weighted = 2 * u.step() * power;
  const Var length = limit - weighted / (1 - power);
  // (length - 4) (length - 2) / length, over the same of the limit.
  const auto term = [](const auto& x) { return (x * (x - 6) + 8) / x; };
  const Var rectifier = u.Narrow(Sqrt(term(length) / term(limit)));
  const Var adaptive = rectifier * (moments.mean / moments.spread);
  const Var direction = Where(length > kShortestAverage, adaptive, moments.mean);
  return u.Narrow(u.learning_rate() / moments.mean_bias) * direction;
}

Var RangerRule(Update& u, const RangerOptions& o) {
  const Builder builder = u.step().builder();
  CheckOption(builder, o.k > 0, "k", o.k, "1 or more");
  CheckOption(builder, o.alpha > 0 && o.alpha <= 1, "alpha", o.alpha, "above 0, up to 1");
  const Var change = RAdamChange(u, o.centralize ? Centralized(u.gradient()) : u.gradient(), o);
  const Var fast = Shrunk(u, o.weight_decay) - change;
  // The slot holds fast minus slow weights, so that it is right for weights set from outside.
  const Var moved = fast - u.parameter();
  const Var lead = u.Slot("lead") + moved;
  const Var meets = Equal(Remainder(u.step(), o.k), 0);
  u.SetSlot("lead", Where(meets, 0, lead));
  return Where(meets, fast - (1 - o.alpha) * lead, fast);
}

template <typename Options>
Optimizer WithRule(Var (*rule)(Update&, const Options&), const Options& options,
                   bool updates_rows = true) {
  return {options.learning_rate, [rule, options](Update& u) { return rule(u, options); },
          updates_rows};
}

}  // namespace

Optimizer Sgd(const SgdOptions& options) {
  return {options.learning_rate, [o = options](Update& u) {
            return Descended(u, u.learning_rate(), DecayedGradient(u, o.weight_decay));
          }};
}

Optimizer Momentum(const MomentumOptions& options) {
  return {options.learning_rate, [o = options](Update& u) {
            const Var velocity = Velocity(u, o.momentum, DecayedGradient(u, o.weight_decay));
            return Descended(u, u.learning_rate(), velocity);
          }};
}

Optimizer Nag(const MomentumOptions& options) {
  return {options.learning_rate, [o = options](Update& u) {
            const Var gradient = DecayedGradient(u, o.weight_decay);
            const Var ahead = o.momentum * Velocity(u, o.momentum, gradient);
            return Descended(u, u.learning_rate(), gradient + ahead);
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
            return Shrunk(u, o.weight_decay) - change;
          }};
}

Optimizer Adamax(const AdamaxOptions& options) { return WithRule(AdamaxRule, options); }
Optimizer Adagrad(const AdagradOptions& options) { return WithRule(AdagradRule, options); }
Optimizer Adadelta(const AdadeltaOptions& options) { return WithRule(AdadeltaRule, options); }
Optimizer RmsProp(const RmsPropOptions& options) { return WithRule(RmsPropRule, options); }
Optimizer RProp(const RPropOptions& options) { return WithRule(RPropRule, options); }
Optimizer Asgd(const AsgdOptions& options) {
  return WithRule(AsgdRule, options, /*updates_rows=*/false);
}
Optimizer Lamb(const LambOptions& options) {
  return WithRule(LambRule, options, /*updates_rows=*/false);
}
Optimizer Ranger(const RangerOptions& options) {
  return WithRule(RangerRule, options, /*updates_rows=*/false);
}

void AddOptimizers(Catalogue& catalogue) {
  AddOps(catalogue, {ProductWitnessOp()});
  auto& table = catalogue.optimizers;
  table.Add<SgdOptions>("sgd", "Plain gradient descent.", Sgd);
  table.Add<MomentumOptions>("momentum", "Gradient descent with momentum.", Momentum);
  table.Add<AdamOptions>("adam", "Adam.", Adam);
  table.Add<AdamWOptions>("adamw", "Adam with decoupled weight decay.", AdamW);
  table.Add<MomentumOptions>("nag", "Gradient descent with Nesterov momentum.", Nag);
  table.Add<AdamaxOptions>("adamax", "Adam with the largest gradient as its divisor.", Adamax);
  table.Add<AdagradOptions>("adagrad", "Divides by the root of the summed squared gradients.",
                            Adagrad);
  table.Add<AdadeltaOptions>("adadelta", "Scales by the ratio of recent steps to recent gradients.",
                             Adadelta);
  table.Add<RmsPropOptions>("rmsprop", "Divides by the root of the average squared gradient.",
                            RmsProp);
  table.Add<RPropOptions>("rprop", "A step size for each weight, led by its gradient's sign.",
                          RProp);
  table.Add<AsgdOptions>("asgd", "Gradient descent whose averaged weights are evaluated.", Asgd);
  table.Add<LambOptions>("lamb", "Adam with steps scaled to each parameter's norm.", Lamb);
  table.Add<RangerOptions>("ranger", "RAdam with lookahead and gradient centralisation.", Ranger);
}

}  // namespace scull
