// A mean loss is stored in a program as a sum and a weight. Evaluation, accumulation and training
// on several ranks read the two back, to combine means over several batches exactly.
#pragma once

#include "scull/framework/builder.h"

namespace scull {

// sum / weight for two scalars, or 0 if the weight is 0.
inline Var WeightedMean(const Arg& sum, const Arg& weight) {
  return sum.builder().Op("weighted_mean", {sum, weight});
}

struct MeanParts {
  Var sum;
  Var weight;
};
// The operands of the WeightedMean that gave `mean`. Both are absent for any other value.
inline MeanParts PartsOfMean(const Var& mean) {
  const Vars parts = mean.builder().InputsOf(mean, "weighted_mean");
  return parts.empty() ? MeanParts{} : MeanParts{parts[0], parts[1]};
}

}  // namespace scull
