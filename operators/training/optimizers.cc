#include "scull/operators/training/optimizers.h"

#include <cmath>

#include "scull/framework/primitives.h"
#include "scull/operators/families.h"
#include "scull/operators/tensor/element_wise.h"
#include "scull/operators/tensor/layer_inputs.h"
#include "scull/operators/training/finite_checks.h"

namespace scull {
namespace {

// These two check an option and return it, so that a formula can check its options as it uses them.
double NonNegative(const Update& update, const char* name, double value) {
  CheckNonNegative(update.step().builder(), name, value);
  return value;
}

double Decay(const Update& update, const char* name, double value) {
  CheckOption(update.step().builder(), value >= 0 && value < 1, name, value,
              "at least 0 and below 1");
  return value;
}

// The gradient with coupled (L2) weight decay added.
Var DecayedGradient(const Update& update, double weight_decay) {
  const double decay = NonNegative(update, "weight_decay", update.WeightDecay(weight_decay));
  return decay == 0 ? update.gradient() : update.gradient() + decay * update.parameter();
}

// The slot's next value as an exponential average of `value`.
Var Average(Update& update, const char* slot, double decay, const Var& value) {
  const Var kept = decay * update.Slot(slot);
  return update.SetSlot(slot, kept + (1 - decay) * value);
}

// The slot "momentum" after `push` is added to what is kept of it.
Var Velocity(Update& update, double momentum, const Var& push) {
  const Var kept = NonNegative(update, "momentum", momentum) * update.Slot("momentum");
  return update.SetSlot("momentum", kept + push);
}

// The parameter after a step against `direction`, at a float64 rate.
Var Descended(const Update& update, const Var& rate, const Var& direction) {
  const Var change = update.Narrow(rate) * direction;
  return update.parameter() - change;
}

// The parameter after decoupled weight decay.
Var Shrunk(const Update& update, double weight_decay) {
  const double decay = NonNegative(update, "weight_decay", update.WeightDecay(weight_decay));
  const Var kept = update.Narrow(1 - update.learning_rate() * decay);
  return update.parameter() * kept;
}

// Adam's direction is mean / spread / mean_bias.
struct Moments {
  Var mean, spread;
  Var mean_bias;  // A float64 scalar.
};

template <typename Options>
Moments AdamMoments(Update& update, const Var& gradient, const Options& options) {
  const Var mean = Average(update, "exp_avg", Decay(update, "beta1", options.beta1), gradient);
  const Var square =
      Average(update, "exp_avg_sq", Decay(update, "beta2", options.beta2), Square(gradient));
  const Var correction = update.Narrow(1 / Sqrt(1 - Pow(options.beta2, update.step())));
  return {mean, Sqrt(square) * correction + NonNegative(update, "epsilon", options.epsilon),
          1 - Pow(options.beta1, update.step())};
}

template <typename Options>
Var AdamChange(Update& update, const Var& gradient, const Options& options) {
  const Moments moments = AdamMoments(update, gradient, options);
  const Var rate = update.Narrow(update.learning_rate() / moments.mean_bias);
  return rate * (moments.mean / moments.spread);
}

Var AdamaxRule(Update& update, const AdamaxOptions& options) {
  const Var gradient = DecayedGradient(update, options.weight_decay);
  const Var mean = Average(update, "exp_avg", Decay(update, "beta1", options.beta1), gradient);
  const Var kept = Decay(update, "beta2", options.beta2) * update.Slot("exp_inf");
  const Var largest = update.SetSlot(
      "exp_inf", Maximum(kept, Abs(gradient) + NonNegative(update, "epsilon", options.epsilon)));
  const Var rate = update.learning_rate() / (1 - Pow(options.beta1, update.step()));
  return Descended(update, rate, mean / largest);
}

Var AdagradRule(Update& update, const AdagradOptions& options) {
  const Var gradient = DecayedGradient(update, options.weight_decay);
  const Var before =
      update.Slot("sum", NonNegative(update, "initial_accumulator", options.initial_accumulator));
  const Var sum = update.SetSlot("sum", before + Square(gradient));
  const double decay = NonNegative(update, "learning_rate_decay", options.learning_rate_decay);
  const Var rate = update.learning_rate() / (1 + (update.step() - 1) * decay);
  return Descended(update, rate,
                   gradient / (Sqrt(sum) + NonNegative(update, "epsilon", options.epsilon)));
}

Var AdadeltaRule(Update& update, const AdadeltaOptions& options) {
  const Var gradient = DecayedGradient(update, options.weight_decay);
  const double epsilon = NonNegative(update, "epsilon", options.epsilon);
  const Var spread = Sqrt(
      Average(update, "square_avg", Decay(update, "rho", options.rho), Square(gradient)) + epsilon);
  const Var delta = Sqrt(update.Slot("acc_delta") + epsilon) / spread * gradient;
  Average(update, "acc_delta", options.rho, Square(delta));
  return Descended(update, update.learning_rate(), delta);
}

Var RmsPropRule(Update& update, const RmsPropOptions& options) {
  const Var gradient = DecayedGradient(update, options.weight_decay);
  Var variance =
      Average(update, "square_avg", Decay(update, "alpha", options.alpha), Square(gradient));
  // Rounding can take the difference below 0.
  if (options.centered)
    variance = Maximum(variance - Square(Average(update, "grad_avg", options.alpha, gradient)), 0);
  const Var push = gradient / (Sqrt(variance) + NonNegative(update, "epsilon", options.epsilon));
  return Descended(update, update.learning_rate(),
                   options.momentum == 0 ? push : Velocity(update, options.momentum, push));
}

Var RPropRule(Update& update, const RPropOptions& options) {
  const Builder builder = update.step().builder();
  CheckOption(builder, options.eta_minus > 0 && options.eta_minus < 1, "eta_minus",
              options.eta_minus, "above 0 and below 1");
  CheckOption(builder, options.eta_plus > 1 && std::isfinite(options.eta_plus), "eta_plus",
              options.eta_plus, "more than 1");
  CheckOption(builder, options.min_step > 0 && options.min_step <= options.max_step, "min_step",
              options.min_step,
              Text("above 0 and no more than max_step, which is ", options.max_step));
  const Var gradient = DecayedGradient(update, options.weight_decay);
  const Var agreement = gradient * update.Slot("prev");
  const Var turned = agreement < 0;
  // A stored step of 0 marks a weight's first update, which for a sparse row may come at any time.
  const Var stored = update.Slot("step_size");
  const Var first = update.Narrow(update.learning_rate());
  Var size = Where(stored > 0, stored, first);
  const Var grown = size * options.eta_plus;
  size = Where(turned, size * options.eta_minus, size);
  size = update.SetSlot(
      "step_size", Clamp(Where(agreement > 0, grown, size), {options.min_step, options.max_step}));
  const Var followed = update.SetSlot("prev", Where(turned, 0, gradient));
  const Var sign = followed / Abs(followed);
  const Var change = sign * size;
  const Var applied = Where(Equal(followed, 0), 0, change);
  return update.parameter() - applied;
}

Var AsgdRule(Update& update, const AsgdOptions& options) {
  CheckOption(update.step().builder(), options.t0 >= 0, "t0", options.t0, "0 or more");
  const Var finished = update.step() - 1;
  const Var slowing =
      1 + NonNegative(update, "lambd", options.lambd) * update.learning_rate() * finished;
  const Var rate =
      update.learning_rate() / Pow(slowing, NonNegative(update, "alpha", options.alpha));
  const Var gradient = DecayedGradient(update, options.weight_decay);
  Var next = Descended(update, rate, gradient + options.lambd * update.parameter());
  const Var share = 1 / Maximum(finished - options.t0, 1);
  const Var average = update.AverageSlot();
  const Var kept = update.Narrow(1 - share) * average;
  update.SetSlot("average", kept + update.Narrow(share) * next);
  return next;
}

Var LambRule(Update& update, const LambOptions& options) {
  const Moments moments = AdamMoments(update, update.gradient(), options);
  const Var ratio = moments.mean / moments.spread;
  const Var adam = ratio / update.Narrow(moments.mean_bias);
  const Var direction =
      adam + NonNegative(update, "weight_decay", update.WeightDecay(options.weight_decay)) *
                 update.parameter();
  const auto norm = [](const Var& x) { return Sqrt(Cast(ReduceSum(Square(x)), DType::kFloat64)); };
  const Var size = norm(update.parameter()), length = norm(direction);
  const Var trust = size / length;
  return Descended(update, update.learning_rate() * Where(Minimum(size, length) > 0, trust, 1),
                   direction);
}

// A unit with a single weight would be left with no gradient at all, so it keeps its own.
Var Centralized(const Var& gradient) {
  if (gradient.rank() < 2) return gradient;
  const Dim per_unit = Product(Resized(gradient, 0, 1));
  if (per_unit == 1) return gradient;
  return gradient - SumTo(gradient, OnlyAlong(gradient, 0, gradient.dim(0))) / per_unit.value();
}

Var RAdamChange(Update& update, const Var& gradient, const RangerOptions& options) {
  // Below this length of the squares' average, their variance is too large to divide by them.
  constexpr double kShortestAverage = 5;
  const Moments moments = AdamMoments(update, gradient, options);
  const double limit = 2 / (1 - options.beta2) - 1;
  const Var power = Pow(options.beta2, update.step());
  const Var weighted = 2 * update.step() * power;
  const Var length = limit - weighted / (1 - power);
  // The rectifier is the root of term(length) / term(limit), where term(x) = (x - 4) (x - 2) / x.
  const auto term = [](const auto& x) { return (x * (x - 6) + 8) / x; };
  const Var rectifier = update.Narrow(Sqrt(term(length) / term(limit)));
  const Var adaptive = rectifier * (moments.mean / moments.spread);
  const Var direction = Where(length > kShortestAverage, adaptive, moments.mean);
  return update.Narrow(update.learning_rate() / moments.mean_bias) * direction;
}

Var RangerRule(Update& update, const RangerOptions& options) {
  const Builder builder = update.step().builder();
  CheckOption(builder, options.k > 0, "k", options.k, "1 or more");
  CheckOption(builder, options.alpha > 0 && options.alpha <= 1, "alpha", options.alpha,
              "above 0, up to 1");
  const Var change = RAdamChange(
      update, options.centralize ? Centralized(update.gradient()) : update.gradient(), options);
  const Var fast = Shrunk(update, options.weight_decay) - change;
  // The slot holds fast minus slow weights, so that it is right for weights set from outside.
  const Var moved = fast - update.parameter();
  const Var lead = update.Slot("lead") + moved;
  const Var meets = Equal(Remainder(update.step(), options.k), 0);
  update.SetSlot("lead", Where(meets, 0, lead));
  return Where(meets, fast - (1 - options.alpha) * lead, fast);
}

template <typename Options>
Optimizer WithRule(Var (*rule)(Update&, const Options&), const Options& options,
                   bool updates_rows = true) {
  return {options.learning_rate, [rule, options](Update& update) { return rule(update, options); },
          updates_rows};
}

}  // namespace

Optimizer Sgd(const SgdOptions& options) {
  return {options.learning_rate, [options](Update& update) {
            return Descended(update, update.learning_rate(),
                             DecayedGradient(update, options.weight_decay));
          }};
}

Optimizer Momentum(const MomentumOptions& options) {
  return {options.learning_rate, [options](Update& update) {
            const Var velocity =
                Velocity(update, options.momentum, DecayedGradient(update, options.weight_decay));
            return Descended(update, update.learning_rate(), velocity);
          }};
}

Optimizer Nag(const MomentumOptions& options) {
  return {options.learning_rate, [options](Update& update) {
            const Var gradient = DecayedGradient(update, options.weight_decay);
            const Var ahead = options.momentum * Velocity(update, options.momentum, gradient);
            return Descended(update, update.learning_rate(), gradient + ahead);
          }};
}

Optimizer Adam(const AdamOptions& options) {
  return {options.learning_rate, [options](Update& update) {
            return update.parameter() -
                   AdamChange(update, DecayedGradient(update, options.weight_decay), options);
          }};
}

Optimizer AdamW(const AdamWOptions& options) {
  return {options.learning_rate, [options](Update& update) {
            const Var change = AdamChange(update, update.gradient(), options);
            return Shrunk(update, options.weight_decay) - change;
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
