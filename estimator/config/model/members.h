// With model.average_members, each output that a loss reads has an axis of members after the batch.
// Training applies the loss to every member by itself, and all else sees the members' average.
#pragma once

#include "scull/estimator/config/model/objective.h"

namespace scull {

// The call with each member's prediction as a row of its own, beside its row's target and weight.
LossCall WithRowForEachMember(const LossCall& call);

// The average of the members, in the form that `loss` reads: logits become those of the mean
// probability. `loss` is null if none reads this output.
Var AverageFor(const ConfiguredLoss* loss, const Var& members);

}  // namespace scull
