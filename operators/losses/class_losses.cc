// The losses over one class among several.
#include <algorithm>

#include "scull/framework/ir/editor.h"
#include "scull/framework/primitives.h"
#include "scull/operators/control_flow.h"
#include "scull/operators/losses/loss_parts.h"
#include "scull/operators/losses/losses.h"
#include "scull/operators/nn/activations.h"
#include "scull/operators/tensor/indexing.h"
#include "scull/operators/tensor/layer_inputs.h"

namespace scull {
namespace {

Var ClassesLast(const Var& x, int axis) {
  if (axis == x.rank() - 1) return x;
  Ints order = AxisRange(0, x.rank());
  std::rotate(order.begin() + axis, order.begin() + axis + 1, order.end());
  return Transpose(x, order);
}

// The class weights as a constant vector, or an absent Var if the options have none.
Var ClassWeights(const Var& scores, const ClassLossOptions& options) {
  const std::vector<double>& weights = options.class_weights;
  if (weights.empty()) return {};
  Builder builder = scores.builder();
  CheckOption(builder, scores.dim(-1) == weights.size(), "the number of class_weights",
              weights.size(), Text(scores.dim(-1)));
  for (const double weight : weights) CheckNonNegative(builder, "a class weight", weight);
  return ListConstant(builder, weights, scores.dtype());
}

// A class with no share counts for nothing, even if its log probability is -inf.
Var AgainstShares(const Var& log_probabilities, const Var& shares) {
  const Var absent = Equal(shares, 0) & ~IsFinite(log_probabilities);
  return -ReduceSum(shares * Where(absent, 0, log_probabilities), {-1});
}

// Three ways to turn a prediction, with its classes last, into log probabilities. All but the first
// work element by element, so they may also be applied after the labelled class has been picked.
Var FromLogits(const Var& logits) { return LogSoftmax(logits); }
Var FromLogs(const Var& log_probabilities) { return log_probabilities; }
Var FromProbabilities(const Var& given) {
  const Var probabilities =
      Checked(given, ~(given < 0),
              "probability {0} is below 0; for logits use softmax_cross_entropy", {given});
  return LimitedLog(probabilities, Log(probabilities));
}

// Fails the builder if the labels do not fit classes along `axis`, but would along the last axis.
void SuggestClassAxis(const Var& prediction, const Var& labels, int axis) {
  Shape rest = prediction.shape();
  rest.erase(rest.begin() + axis);
  const Shape all_but_last(prediction.shape().begin(), prediction.shape().end() - 1);
  if (labels.shape() == rest || labels.shape() != all_but_last) return;
  prediction.builder().Fail(Text("the prediction is ", prediction.shape(), " but the target is ",
                                 labels.shape(), ", expected ", rest, " since axis is ", axis,
                                 "; if the classes come last, set axis to -1"));
}

Var ClassLoss(Var (*to_logs)(const Var&), const Var& prediction, const Var& labels,
              const ClassLossOptions& options, const Var& sample_weights) {
  Builder builder = prediction.builder();
  CheckOption(builder, IsFloat(prediction.dtype()), "the prediction", prediction.type(), "floats");
  const double smoothing = options.label_smoothing;
  CheckOption(builder, smoothing >= 0 && smoothing <= 1, "label_smoothing", smoothing, "0 to 1");
  const absl::StatusOr<int> axis = ResolveAxis(options.axis, prediction.rank());
  if (!axis.ok())
    return builder.Fail(WithContext(axis.status(), Text("the prediction is ", prediction.shape())));
  const Var scores = ClassesLast(prediction, *axis);
  if (!builder.status().ok()) return builder.Fail(builder.status());
  const Dim classes = scores.dim(-1);
  const Var class_weights = ClassWeights(scores, options);
  const auto weighted = [&](const Var& shares) {
    return class_weights ? shares * class_weights : shares;
  };
  const Var even_share = smoothing / DimValue(builder, classes, scores.dtype());

  // Soft labels give each class a share.
  if (IsFloat(labels.dtype()) && labels.shape() == prediction.shape() && classes != 1) {
    Var shares = Cast(ClassesLast(CheckedShares(labels, "soft label"), *axis), scores.dtype());
    if (smoothing > 0) shares = shares * (1 - smoothing) + even_share;
    const Var log_probabilities = to_logs(scores);
    return ReducedLoss(AgainstShares(log_probabilities, weighted(shares)), {}, sample_weights,
                       options.reduction);
  }

  // Otherwise each label is a class number. An ignored one becomes -1, which picks nothing.
  const Shape shape(scores.shape().begin(), scores.shape().end() - 1);
  SuggestClassAxis(prediction, labels, *axis);
  const Var given = CheckedIndex(MatchedTarget(labels, shape, prediction), classes, "label",
                                 options.ignore_index);
  const Var counts = NotEqual(given, options.ignore_index);
  const Var index = Reshape(Where(counts, given, -1), {Product(shape)});
  const Var rows = Reshape(scores, {Product(shape), classes});
  Var losses;
  if (to_logs == FromLogits) {
    losses = Reshape(builder.Op("softmax_cross_entropy", {rows, index}), shape);
  } else {
    const Var picked = Reshape(GatherAlong(rows, Unsqueeze(index, 1), 1), shape);
    losses = Where(counts, -to_logs(picked), 0);
  }
  Var weights = Cast(counts, scores.dtype());
  if (class_weights) {
    weights = Reshape(GatherAlong(class_weights, index, 0), shape);
    losses = WeightedLosses(losses, weights);
  }
  if (smoothing > 0) {
    const Var log_probabilities = to_logs(Where(Unsqueeze(counts, -1), scores, 0));
    const Var spread = Where(counts, AgainstShares(log_probabilities, weighted(even_share)), 0);
    losses = losses * (1 - smoothing) + spread;
  }
  return ReducedLoss(losses, weights, sample_weights, options.reduction);
}

}  // namespace

Var SoftmaxCrossEntropy(const Arg& logits, const Arg& labels, const ClassLossOptions& options,
                        const Var& sample_weights) {
  const auto in_scope = logits.builder().InScope("softmax_cross_entropy");
  if (const Node* softmax = ProducerBehindReshapes(logits, "softmax")) {
    return logits.builder().Fail(
        Text("this loss takes logits, but it is given the probabilities from ",
             Describe(softmax->op), "; give it the softmax's input, or use cross_entropy"));
  }
  return ClassLoss(FromLogits, logits, labels, options, sample_weights);
}

Var CrossEntropy(const Arg& probabilities, const Arg& labels, const ClassLossOptions& options,
                 const Var& sample_weights) {
  const auto in_scope = probabilities.builder().InScope("cross_entropy");
  return ClassLoss(FromProbabilities, probabilities, labels, options, sample_weights);
}

Var NegativeLogLikelihood(const Arg& log_probabilities, const Arg& labels,
                          const ClassLossOptions& options, const Var& sample_weights) {
  const auto in_scope = log_probabilities.builder().InScope("nll");
  return ClassLoss(FromLogs, log_probabilities, labels, options, sample_weights);
}

Var LabelSmoothing(const Arg& targets, const LabelSmoothingOptions& options) {
  const Builder builder = targets.builder();
  const double smoothing = options.smoothing;
  CheckOption(builder, smoothing >= 0 && smoothing <= 1, "smoothing", smoothing, "0 to 1");
  const Var even_share = smoothing / DimValue(builder, targets.dim(options.axis), targets.dtype());
  return IfTraining(targets * (1 - smoothing) + even_share, targets);
}

}  // namespace scull
