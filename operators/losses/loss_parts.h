// Internal. What the losses share.
#pragma once

#include <string>

#include "scull/framework/builder.h"

namespace scull {

// `target` in exactly `shape`. The error shows the prediction that it is compared with.
Var MatchedTarget(const Var& target, const Shape& shape, const Var& prediction);
// `target` in the prediction's shape and element type. The prediction must be floats.
Var TargetLike(const Var& prediction, const Var& target);

// Refuses a run in which an element is below 0 or is not finite. The error calls it `what`.
Var CheckedShares(const Var& shares, const std::string& what);

// `exact_log`, the logarithm of `probability`, kept at -100 or more and with a slope of at most
// 1e12. These are PyTorch's limits: a probability of 0 costs a finite amount and is still trained.
Var LimitedLog(const Var& probability, const Var& exact_log);

// A weight of 0 removes even an infinite loss.
Var WeightedLosses(const Var& losses, const Var& weights);

// `losses` already includes `weights`, each loss's share of a mean's divisor; absent means 1.
Var ReducedLoss(Var losses, Var weights, const Var& sample_weights, const std::string& reduction);

}  // namespace scull
