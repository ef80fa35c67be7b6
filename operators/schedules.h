// Learning-rate schedules, computed by ops from the number of finished updates.
#pragma once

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

}  // namespace scull
