#include "scull/operators/schedules.h"

#include <numbers>

#include "scull/framework/primitives.h"
#include "scull/operators/families.h"

namespace scull {

Schedule CosineDecay(const DecayOptions& options) {
  return Schedule([o = options](const Var& step) {
    CheckOption(step.builder(), o.total_steps > 0, "total_steps", o.total_steps, "1 or more");
    CheckNonNegative(step.builder(), "rate", o.rate);
    CheckNonNegative(step.builder(), "final_rate", o.final_rate);
    const Var progress = Minimum(step / o.total_steps, 1);
    return o.final_rate + (o.rate - o.final_rate) / 2 * (1 + Cos(std::numbers::pi * progress));
  });
}

void AddSchedules(Catalogue& catalogue) {
  catalogue.schedules.Add<DecayOptions>("cosine", "Half a cosine wave down to the final rate.",
                                        CosineDecay);
}

}  // namespace scull
