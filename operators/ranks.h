// Training one model on several processes, each with some rows of every batch. Minimize uses these
// stages when the builder has several ranks. docs/reference/distributed.md explains the whole.
#pragma once

#include "scull/operators/gradients.h"

namespace scull {

// The loss of the whole batch, in a program for several ranks. It is the first optimizer's.
inline constexpr char kWholeLossName[] = "scull.whole_loss";

// The sum of the floats `x` over the ranks, where it must have one constant shape; in a lone
// process, `x`. Every rank runs each of a program's, in the program's order, whether or not it
// needs the result.
Var AllReduce(const Arg& x);

// This rank's part of the whole batch's loss, so that the ranks' parts add up to it. That is exact
// for means (see WeightedMean), sums over the rows, and sums and multiples of those. Any other term
// is weighted by rows, as suits a mean over them or a penalty on the weights.
Var PartOfLoss(const Arg& loss);

struct Combined {
  ParameterGradients gradients;
  Var loss;  // Of the whole batch.
};
// Adds up the gradients of each rank's `part` of `loss`. They go in buckets, in the order that the
// backward pass makes them.
Combined CombineAcrossRanks(const Arg& loss, const Arg& part, const ParameterGradients& gradients);

}  // namespace scull
