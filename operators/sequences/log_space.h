// Sums of probabilities that are held as their logarithms, for the losses of this folder.
#pragma once

#include "scull/framework/primitives.h"

namespace scull {

// The logarithm of a probability of 0. It is finite, since the difference of two infinities would
// put NaN into the gradients.
inline constexpr double kNever = -1e30;

// The largest term is taken out first, so that no exponential overflows. The result does not depend
// on what is taken out, so that needs no gradient.
inline Var LogSumExp(const Var& x, int64_t axis) {
  const Var largest = StopGradient(ReduceMax(x, {axis}, /*keep_dims=*/true));
  return Squeeze(largest, axis) + Log(ReduceSum(Exp(x - largest), {axis}));
}

// Scores as [batch, length, classes], in a type that can hold kNever.
inline Var CheckedScores(const Var& scores) {
  if (scores.rank() != 3 || !IsFloat(scores.dtype()) || !scores.dim(2).is_constant() ||
      scores.dim(2).value() < 1)
    return scores.builder().Fail(
        Text("the scores are ", scores.type(), ", expected floats of [batch, length, classes]"));
  return IsHalf(scores.dtype()) ? Cast(scores, DType::kFloat32) : scores;
}

}  // namespace scull
