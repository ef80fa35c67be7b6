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

void CheckScheduleOption(const Var& step, const char* option, double value) {
  CheckOption(step.builder(), value > 0 && std::isfinite(value), option, value, "more than 0");
}

Schedule DecaySchedule(const DecayOptions& options, bool cosine) {
  return Schedule([options, cosine](const Var& step) {
    CheckSteps(step, "total_steps", options.total_steps);
    CheckNonNegative(step.builder(), "rate", options.rate);
    CheckNonNegative(step.builder(), "final_rate", options.final_rate);
    return Between(options.rate, options.final_rate, step / options.total_steps, cosine);
  });
}

Var AfterDrops(double rate, double gamma, const Var& drops) {
  CheckNonNegative(drops.builder(), "rate", rate);
  CheckScheduleOption(drops, "gamma", gamma);
  return rate * Pow(gamma, drops);
}

}  // namespace

Schedule CosineDecay(const DecayOptions& options) {
  return DecaySchedule(options, /*cosine=*/true);
}
Schedule LinearDecay(const DecayOptions& options) {
  return DecaySchedule(options, /*cosine=*/false);
}

Schedule StepDecay(const StepDecayOptions& options) {
  return Schedule([options](const Var& step) {
    if (options.milestones.empty()) {
      CheckSteps(step, "step_size", options.step_size);
      return AfterDrops(options.rate, options.gamma, Floor(step / options.step_size));
    }
    CheckOption(step.builder(), options.step_size == 0, "step_size", options.step_size,
                "none when milestones are given");
    Var drops = FullLike(step, 0);
    for (const int64_t milestone : options.milestones) {
      CheckSteps(step, "a milestone", milestone);
      drops = drops + Cast(step >= milestone, step.dtype());
    }
    return AfterDrops(options.rate, options.gamma, drops);
  });
}

Schedule ExponentialDecay(const ExponentialDecayOptions& options) {
  return Schedule(
      [options](const Var& step) { return AfterDrops(options.rate, options.gamma, step); });
}

Schedule OneCycle(const OneCycleOptions& options) {
  return Schedule([options](const Var& step) {
    const Builder builder = step.builder();
    const bool cosine = options.anneal == "cos";
    CheckSteps(step, "total_steps", options.total_steps);
    CheckNonNegative(builder, "rate", options.rate);
    CheckOption(builder, options.pct_start >= 0 && options.pct_start < 1, "pct_start",
                options.pct_start, "at least 0 and below 1");
    CheckScheduleOption(step, "div_factor", options.div_factor);
    CheckScheduleOption(step, "final_div_factor", options.final_div_factor);
    CheckOption(builder, cosine || options.anneal == "linear", "anneal", options.anneal,
                "cos or linear");
    const auto total = static_cast<double>(options.total_steps);
    const double peak = options.pct_start * total - 1, first = options.rate / options.div_factor;
    const Var rising = Between(first, options.rate, step / peak, cosine);
    const Var falling = Between(options.rate, first / options.final_div_factor,
                                (step - peak) / (total - 1 - peak), cosine);
    return Where(step < peak, rising, falling);
  });
}

Schedule Warmup(const WarmupOptions& options) {
  return Schedule([options](const Var& step) {
    CheckSteps(step, "steps", options.steps);
    CheckOption(step.builder(), options.start_factor >= 0 && options.start_factor <= 1,
                "start_factor", options.start_factor, "0 to 1");
    CheckNonNegative(step.builder(), "rate", options.rate.constant().value_or(0));
    const Var rate = Cast(options.rate(step), step.dtype());
    return rate * Between(options.start_factor, 1, step / options.steps, /*cosine=*/false);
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
