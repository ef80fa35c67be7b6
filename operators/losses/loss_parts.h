// The steps that all losses share: matching the target to the prediction, applying weights, and
// reducing to a sum or a mean.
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

// Applies the sample weights and then the reduction. `weights` says how much each loss adds to the
// divisor of a mean, or is absent for 1 each. The caller has already multiplied `losses` by it.
Var ReducedLoss(Var losses, Var weights, const Var& sample_weights, const std::string& reduction);

struct Node;
// The op of this type that computes the elements of `x`, which may have been rearranged since; null
// if there is none.
const Node* ProducerBehindReshapes(Var x, const std::string& type);

}  // namespace scull
