#include "scull/operators/training/schedules.h"

#include <cmath>
#include <numbers>

#include "scull/framework/primitives.h"
#include "scull/operators/families.h"

namespace scull {
namespace {

// From `first` at a progress of 0 to `last` at 1 and beyond.
Var Between(double first, double last, const Var& progress, bool cosine) {
  const Var done = Minimum(progress, 1);
  const Var left = cosine ? (1 + Cos(std::numbers::pi * done)) / 2 : 1 - done;
  return last + (first - last) * left;
}

void CheckSteps(const Var& step, const char* option, int64_t value) {
  CheckOption(step.builder(), value > 0, option, value, "1 or more");
}

void CheckPositive(const Var& step, const char* option, double value) {
  CheckOption(step.builder(), value > 0 && std::isfinite(value), option, value, "more than 0");
}

Schedule Decay(const DecayOptions& options, bool cosine) {
  return Schedule([o = options, cosine](const Var& step) {
    CheckSteps(step, "total_steps", o.total_steps);
    CheckNonNegative(step.builder(), "rate", o.rate);
    CheckNonNegative(step.builder(), "final_rate", o.final_rate);
    return Between(o.rate, o.final_rate, step / o.total_steps, cosine);
  });
}

Var AfterDrops(double rate, double gamma, const Var& drops) {
  CheckNonNegative(drops.builder(), "rate", rate);
  CheckPositive(drops, "gamma", gamma);
  return rate * Pow(gamma, drops);
}

}  // namespace

Schedule CosineDecay(const DecayOptions& options) { return Decay(options, /*cosine=*/true); }
Schedule LinearDecay(const DecayOptions& options) { return Decay(options, /*cosine=*/false); }

Schedule StepDecay(const StepDecayOptions& options) {
  return Schedule([o = options](const Var& step) {
    if (o.milestones.empty()) {
      CheckSteps(step, "step_size", o.step_size);
      return AfterDrops(o.rate, o.gamma, Floor(step / o.step_size));
    }
    CheckOption(step.builder(), o.step_size == 0, "step_size", o.step_size,
                "none when milestones are given");
    Var drops = FullLike(step, 0);
    for (const int64_t milestone : o.milestones) {
      CheckSteps(step, "a milestone", milestone);
      drops = drops + Cast(step >= milestone, step.dtype());
    }
    return AfterDrops(o.rate, o.gamma, drops);
  });
}

Schedule ExponentialDecay(const ExponentialDecayOptions& options) {
  return Schedule([o = options](const Var& step) { return AfterDrops(o.rate, o.gamma, step); });
}

Schedule OneCycle(const OneCycleOptions& options) {
  return Schedule([o = options](const Var& step) {
    const Builder builder = step.builder();
    const bool cosine = o.anneal == "cos";
    CheckSteps(step, "total_steps", o.total_steps);
    CheckNonNegative(builder, "rate", o.rate);
    CheckOption(builder, o.pct_start >= 0 && o.pct_start < 1, "pct_start", o.pct_start,
                "at least 0 and below 1");
    CheckPositive(step, "div_factor", o.div_factor);
    CheckPositive(step, "final_div_factor", o.final_div_factor);
    CheckOption(builder, cosine || o.anneal == "linear", "anneal", o.anneal, "cos or linear");
    const auto total = static_cast<double>(o.total_steps);
    const double peak = o.pct_start * total - 1, first = o.rate / o.div_factor;
    const Var rising = Between(first, o.rate, step / peak, cosine);
    const Var falling =
        Between(o.rate, first / o.final_div_factor, (step - peak) / (total - 1 - peak), cosine);
    return Where(step < peak, rising, falling);
  });
}

Schedule Warmup(const WarmupOptions& options) {
  return Schedule([o = options](const Var& step) {
    CheckSteps(step, "steps", o.steps);
    CheckOption(step.builder(), o.start_factor >= 0 && o.start_factor <= 1, "start_factor",
                o.start_factor, "0 to 1");
    CheckNonNegative(step.builder(), "rate", o.rate.constant().value_or(0));
    const Var rate = Cast(o.rate(step), step.dtype());
    return rate * Between(o.start_factor, 1, step / o.steps, /*cosine=*/false);
  });
}

void AddSchedules(Catalogue& catalogue) {
  auto& table = catalogue.schedules;
  table.Add<DecayOptions>("cosine", "Half a cosine wave down to the final rate.", CosineDecay);
  table.Add<DecayOptions>("linear", "A straight line to the final rate.", LinearDecay);
  table.Add<StepDecayOptions>("step", "Drops at intervals or at milestones.", StepDecay);
  table.Add<ExponentialDecayOptions>("exponential", "Shrinks by a factor in each update.",
                                     ExponentialDecay);
  table.Add<OneCycleOptions>("one_cycle", "Rises to a peak, then falls almost to 0.", OneCycle);
  table.Add<WarmupOptions>("warmup", "Ramps up a rate or another schedule.", Warmup);
}

}  // namespace scull
