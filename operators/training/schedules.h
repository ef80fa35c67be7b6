// Learning-rate schedules, computed by ops from the number of finished updates.
#pragma once

#include <string>

#include "scull/operators/options.h"

namespace scull {

struct DecayOptions {
  SCULL_OPTIONS((double, rate, 1e-3, "The rate when the decay starts."),
                (int64_t, total_steps, 0,
                 "When the final rate is reached; in a config, by default the run's end."),
                (double, final_rate, 0, "The rate from then on."));
};
// Half a cosine wave from `rate` down to `final_rate`.
Schedule CosineDecay(const DecayOptions& options);
// A straight line from `rate` to `final_rate`.
Schedule LinearDecay(const DecayOptions& options);

struct StepDecayOptions {
  SCULL_OPTIONS((double, rate, 1e-3, "The first rate."),
                (int64_t, step_size, 0, "The updates between drops, unless milestones are given."),
                (Ints, milestones, {}, "The numbers of updates after which the rate drops."),
                (double, gamma, 0.1, "What each drop multiplies the rate by."));
};
Schedule StepDecay(const StepDecayOptions& options);

struct ExponentialDecayOptions {
  SCULL_OPTIONS((double, rate, 1e-3, "The first rate."),
                (double, gamma, 0, "What each update multiplies the rate by. Required."));
};
Schedule ExponentialDecay(const ExponentialDecayOptions& options);

struct OneCycleOptions {
  SCULL_OPTIONS((double, rate, 1e-3, "The highest rate."),
                (int64_t, total_steps, 0,
                 "The length of the cycle; in a config, by default the run's."),
                (double, pct_start, 0.3, "The share of the cycle in which the rate rises."),
                (double, div_factor, 25, "The highest rate over the first."),
                (double, final_div_factor, 1e4, "The first rate over the last."),
                (std::string, anneal, "cos", "Or linear."));
};
// Up to `rate` and down again, and the last rate from then on. Momentum is left alone.
Schedule OneCycle(const OneCycleOptions& options);

struct WarmupOptions {
  SCULL_OPTIONS((Schedule, rate, 1e-3, "A number or a schedule."),
                (int64_t, steps, 0, "The length of the warm-up. Required."),
                (double, start_factor, 0, "The share of the rate in the first update."));
};
// `rate` times a factor that rises in a line to 1. The inner schedule is not delayed: it sees the
// same step, and so still ends where it would alone.
Schedule Warmup(const WarmupOptions& options);

}  // namespace scull
