// The losses that measure a distance, and the catalogue's entries for all losses.
#include "scull/operators/losses/losses.h"

#include <cmath>

#include "scull/framework/ir/derivatives.h"
#include "scull/framework/primitives.h"
#include "scull/operators/families.h"
#include "scull/operators/losses/loss_entries.h"
#include "scull/operators/losses/loss_parts.h"
#include "scull/operators/tensor/layer_inputs.h"

namespace scull {

Var MeanSquaredError(const Arg& prediction, const Arg& target, const LossOptions& options,
                     const Var& sample_weights) {
  const auto in_scope = prediction.builder().InScope("mse");
  const Var error = prediction - TargetLike(prediction, target);
  return ReducedLoss(Square(error), {}, sample_weights, options.reduction);
}

Var MeanAbsoluteError(const Arg& prediction, const Arg& target, const LossOptions& options,
                      const Var& sample_weights) {
  const auto in_scope = prediction.builder().InScope("l1");
  const Var error = prediction - TargetLike(prediction, target);
  return ReducedLoss(Abs(error), {}, sample_weights, options.reduction);
}

Var HuberLoss(const Arg& prediction, const Arg& target, const HuberOptions& options,
              const Var& sample_weights) {
  const auto in_scope = prediction.builder().InScope("huber");
  const double delta = options.delta;
  CheckOption(prediction.builder(), delta > 0 && std::isfinite(delta), "delta", delta,
              "more than 0");
  const Var error = prediction - TargetLike(prediction, target);
  const Var distance = Abs(error);
  // The loss is the same to first order for any nearby slope, so the slope needs no gradient.
  const Var slope = StopGradient(Minimum(distance, delta));
  const Var losses = DifferentiatedAs(slope * (distance - 0.5 * slope), [&] {
    return Where(distance < delta, 0.5 * Square(error), delta * (distance - 0.5 * delta));
  });
  return ReducedLoss(losses, {}, sample_weights, options.reduction);
}

Var KlDivergence(const Arg& log_probabilities, const Arg& target,
                 const KlDivergenceOptions& options, const Var& sample_weights) {
  Builder builder = log_probabilities.builder();
  const auto in_scope = builder.InScope("kl_divergence");
  const Var given = TargetLike(log_probabilities, target);
  const Var shares = CheckedShares(options.log_target ? Exp(given) : given, "target probability");
  const Var logs = options.log_target ? given : Log(Where(Equal(shares, 0), 1, shares));
  const Var losses = WeightedLosses(logs - log_probabilities, shares);
  const std::string& reduction = options.reduction;
  if (reduction == "batchmean") {
    const Var rows = SumTo(losses, OnlyAlong(losses, 0, losses.dim(0)));
    return ReducedLoss(rows, {}, sample_weights, "mean");
  }
  CheckOption(builder, reduction == "mean" || reduction == "sum" || reduction == "none",
              "reduction", reduction, "mean, batchmean, sum or none");
  return ReducedLoss(losses, {}, sample_weights, reduction);
}

void AddLosses(Catalogue& catalogue) {
  AddOps(catalogue, LossOps());
  catalogue.AddLoss<LossOptions>("mse", "The squared error.", MeanSquaredError);
  catalogue.AddLoss<ClassLossOptions>("softmax_cross_entropy", "Cross-entropy on logits.",
                                      SoftmaxCrossEntropy);
  catalogue.AddLoss<ClassLossOptions>("cross_entropy", "Cross-entropy on probabilities.",
                                      CrossEntropy);
  catalogue.AddLoss<ClassLossOptions>("nll", "Cross-entropy on log probabilities.",
                                      NegativeLogLikelihood);
  catalogue.AddLoss<BinaryLossOptions>("sigmoid_cross_entropy",
                                       "Yes-or-no cross-entropy on logits.", SigmoidCrossEntropy);
  catalogue.AddLoss<BinaryLossOptions>(
      "binary_cross_entropy", "Yes-or-no cross-entropy on probabilities.", BinaryCrossEntropy);
  catalogue.AddLoss<KlDivergenceOptions>(
      "kl_divergence", "Kullback-Leibler divergence on log probabilities.", KlDivergence);
  catalogue.AddLoss<LossOptions>("l1", "The absolute error.", MeanAbsoluteError);
  catalogue.AddLoss<HuberOptions>("huber", "Half the squared error near 0, and linear beyond.",
                                  HuberLoss);
  AddEmbeddingLosses(catalogue);
  AddRankingLosses(catalogue);
  catalogue.AddLayer<LabelSmoothingOptions>(
      "label_smoothing", "Mixes one-hot targets with the uniform distribution in training.",
      [](const Var& x, const LabelSmoothingOptions& options) {
        return LabelSmoothing(AsFloats(x), options);
      });
}

}  // namespace scull
