#include "scull/operators/schedules.h"

#include <numbers>

#include "scull/framework/primitives.h"
#include "scull/operators/families.h"

namespace scull {

Schedule CosineDecay(const DecayOptions& options) {
  return Schedule([o = options](const Var& step) {
    CheckOption(step.builder(), o.total_steps > 0, "total_steps", o.total_steps, "1 or more");
    CheckOption(step.builder(), o.rate >= 0, "rate", o.rate, "0 or more");
    CheckOption(step.builder(), o.final_rate >= 0, "final_rate", o.final_rate, "0 or more");
    const Var progress = Minimum(step / o.total_steps, 1);
    return o.final_rate + (o.rate - o.final_rate) / 2 * (1 + Cos(std::numbers::pi * progress));
  });
}

void AddSchedules(Catalogue& catalogue) {
  catalogue.schedules.Add<DecayOptions>("cosine", "Half a cosine wave down to the final rate.",
                                        CosineDecay);
}

}  // namespace scull
