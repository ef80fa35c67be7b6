// Losses, with PyTorch's formulas and defaults.
//
// A loss never broadcasts its operands: it drops a trailing axis of size 1 where that makes them
// match, and refuses any other difference. `sample_weights` has one value for each row, or for each
// unreduced loss. A mean divides by the sum of the weights, and is 0 if that is.
#pragma once

#include <string>
#include <vector>

#include "scull/operators/losses/weighted_mean.h"
#include "scull/operators/options.h"

namespace scull {

struct LossOptions {
  SCULL_OPTIONS((std::string, reduction, "mean", "Or sum, or none."));
};
Var MeanSquaredError(const Arg& prediction, const Arg& target, const LossOptions& options = {},
                     const Var& sample_weights = {});
Var MeanAbsoluteError(const Arg& prediction, const Arg& target, const LossOptions& options = {},
                      const Var& sample_weights = {});

struct HuberOptions {
  SCULL_OPTIONS((std::string, reduction, "mean", "Or sum, or none."),
                (double, delta, 1, "The error at which the square turns into a line."));
};
Var HuberLoss(const Arg& prediction, const Arg& target, const HuberOptions& options = {},
              const Var& sample_weights = {});

struct KlDivergenceOptions {
  SCULL_OPTIONS((std::string, reduction, "mean",
                 "Over elements; or batchmean, over rows; or sum, or none."),
                (bool, log_target, false, "The target is log probabilities too."));
};
// target * (log(target) - log_probabilities), and 0 where the target is 0.
Var KlDivergence(const Arg& log_probabilities, const Arg& target,
                 const KlDivergenceOptions& options = {}, const Var& sample_weights = {});

struct BinaryLossOptions {
  SCULL_OPTIONS((std::string, reduction, "mean", "Or sum, or none."),
                (std::vector<double>, positive_weights, {},
                 "Scales the cost of positives: one, or one for each of the last axis."),
                (int64_t, ignore_index, -100, "A label whose elements do not count."));
};
// Each element is its own question. A target outside [0, 1] refuses the run.
Var SigmoidCrossEntropy(const Arg& logits, const Arg& target, const BinaryLossOptions& options = {},
                        const Var& sample_weights = {});
// The same loss on probabilities. One outside [0, 1] refuses the run, and a logarithm is kept at
// -100 or more.
Var BinaryCrossEntropy(const Arg& probabilities, const Arg& target,
                       const BinaryLossOptions& options = {}, const Var& sample_weights = {});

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
// The same loss on probabilities, whose logarithms are kept at -100 or more, and on log
// probabilities.
Var CrossEntropy(const Arg& probabilities, const Arg& labels, const ClassLossOptions& options = {},
                 const Var& sample_weights = {});
Var NegativeLogLikelihood(const Arg& log_probabilities, const Arg& labels,
                          const ClassLossOptions& options = {}, const Var& sample_weights = {});

struct LabelSmoothingOptions {
  SCULL_OPTIONS((double, smoothing, 0.1, "The share of each target that is spread evenly."),
                (int64_t, axis, 1, "The axis of the classes."));
};
// Mixes one-hot floats with the uniform distribution. The identity outside training.
Var LabelSmoothing(const Arg& targets, const LabelSmoothingOptions& options = {});

}  // namespace scull
