// The losses over independent yes-or-no answers.
#include "scull/framework/ir/editor.h"
#include "scull/framework/primitives.h"
#include "scull/operators/losses/loss_parts.h"
#include "scull/operators/losses/losses.h"
#include "scull/operators/nn/activations.h"
#include "scull/operators/tensor/layer_inputs.h"

namespace scull {
namespace {

// What each element costs if its target is 1, and if it is 0.
struct Costs {
  Var if_yes, if_no;
};

Costs OfLogits(const Var& logits) { return {Softplus(-logits), Softplus(logits)}; }

Costs OfProbabilities(const Var& given) {
  const Var negative = given < 0;
  const Var yes = Checked(
      given, ~(negative | (given > 1)),
      "probability {0} is not in the range [0, 1]; for logits use sigmoid_cross_entropy", {given});
  const Var log_yes = LimitedLog(yes, Log(yes));
  const Var no = 1 - yes;
  return {-log_yes, -LimitedLog(no, Log1p(-yes))};
}

Var TimesPositiveWeights(const Var& targets, const std::vector<double>& weights) {
  if (weights.empty()) return targets;
  const Builder builder = targets.builder();
  for (const double weight : weights) CheckNonNegative(builder, "a positive weight", weight);
  if (weights.size() == 1) return targets * weights[0];
  CheckOption(builder, targets.dim(-1) == weights.size(), "the number of positive_weights",
              weights.size(), Text("1 or ", targets.dim(-1)));
  return targets * ListConstant(builder, weights, targets.dtype());
}

Var BinaryLoss(Costs (*costs_of)(const Var&), const Var& prediction, const Var& target,
               const BinaryLossOptions& options, const Var& sample_weights) {
  const Var given = TargetLike(prediction, target);
  const Var counts = NotEqual(given, options.ignore_index);
  const Var counted = Where(counts, given, 0);
  const Var not_negative = counted >= 0;
  const Var yes = Checked(counted, not_negative & (counted <= 1),
                          "label {0} is not in the range [0, 1]", {counted});
  const Var weights = Cast(counts, prediction.dtype());
  const Costs costs = costs_of(Where(counts, prediction, 0));
  const Var for_yes =
      WeightedLosses(costs.if_yes, TimesPositiveWeights(yes, options.positive_weights));
  const Var for_no = WeightedLosses(costs.if_no, weights - yes);
  return ReducedLoss(for_yes + for_no, weights, sample_weights, options.reduction);
}

}  // namespace

Var SigmoidCrossEntropy(const Arg& logits, const Arg& target, const BinaryLossOptions& options,
                        const Var& sample_weights) {
  const auto in_scope = logits.builder().InScope("sigmoid_cross_entropy");
  if (const Node* sigmoid = ProducerBehindReshapes(logits, "sigmoid")) {
    return logits.builder().Fail(
        Text("this loss takes logits, but it is given the probabilities from ",
             Describe(sigmoid->op), "; give it the sigmoid's input, or use binary_cross_entropy"));
  }
  return BinaryLoss(OfLogits, logits, target, options, sample_weights);
}

Var BinaryCrossEntropy(const Arg& probabilities, const Arg& target,
                       const BinaryLossOptions& options, const Var& sample_weights) {
  const auto in_scope = probabilities.builder().InScope("binary_cross_entropy");
  return BinaryLoss(OfProbabilities, probabilities, target, options, sample_weights);
}

}  // namespace scull
