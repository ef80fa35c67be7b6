// Losses, with PyTorch's formulas and defaults.
//
// A loss never broadcasts its operands: it drops a trailing axis of size 1 where that makes them
// match, and refuses any other difference. `sample_weights` has one value for each row, or for each
// unreduced loss. A mean divides by the sum of the weights, and is 0 if that is.
#pragma once

#include <string>
#include <vector>

#include "scull/operators/options.h"

namespace scull {

struct LossOptions {
  SCULL_OPTIONS((std::string, reduction, "mean", "Or sum, or none."));
};
Var MeanSquaredError(const Arg& prediction, const Arg& target, const LossOptions& options = {},
                     const Var& sample_weights = {});

struct ClassLossOptions {
  SCULL_OPTIONS((std::string, reduction, "mean", "Or sum, or none."),
                (int64_t, axis, 1, "The axis of the classes."),
                (std::vector<double>, class_weights, {}, "One weight for each class."),
                (int64_t, ignore_index, -100, "A label whose rows do not count."),
                (double, label_smoothing, 0, "The share of each target that is spread evenly."));
};
// `labels` holds class numbers, in any number type, or is floats of the logits' shape: a
// probability for each class. A class number out of range refuses the run.
Var SoftmaxCrossEntropy(const Arg& logits, const Arg& labels, const ClassLossOptions& options = {},
                        const Var& sample_weights = {});

// sum / weight for two scalars, or 0 if the weight is 0. The program keeps both, so that means over
// several batches can be combined exactly.
Var WeightedMean(const Arg& sum, const Arg& weight);

struct MeanParts {
  Var sum;
  Var weight;
};
// The operands of the WeightedMean that gave `mean`; both absent for any other value.
MeanParts PartsOfMean(const Var& mean);

}  // namespace scull
