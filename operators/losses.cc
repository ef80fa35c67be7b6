#include "scull/operators/losses.h"

#include <algorithm>
#include <numeric>

#include "scull/framework/primitives.h"
#include "scull/operators/activations.h"
#include "scull/operators/families.h"
#include "scull/operators/indexing.h"

namespace scull {
namespace {

Shape WithTrailingOne(Shape shape) {
  shape.emplace_back(1);
  return shape;
}

Shape WithoutTrailingOnes(Shape shape) {
  while (!shape.empty() && shape.back() == 1) shape.pop_back();
  return shape;
}

// `target` in exactly `shape`. The error shows the prediction that it is compared with.
Var Matched(const Var& target, const Shape& shape, const Var& prediction) {
  if (target.shape() == shape || target.shape() == WithTrailingOne(shape) ||
      WithTrailingOne(target.shape()) == shape) {
    return Reshape(target, shape);
  }
  return prediction.builder().Fail(Text("the prediction is ", prediction.shape(),
                                        " but the target is ", target.shape(), ", expected ", shape,
                                        "; a loss does not broadcast"));
}

// A weight of 0 removes even an infinite loss.
Var Weighted(const Var& losses, const Var& weights) {
  return Where(Equal(weights, 0) & ~IsFinite(losses), 0, losses) * weights;
}

// `losses` already includes `weights`, each loss's share of a mean's divisor; absent means 1.
Var Reduced(Var losses, Var weights, const Var& sample_weights, const std::string& reduction) {
  Builder builder = losses.builder();
  if (sample_weights) {
    Shape shape = losses.shape();
    const Shape given = WithoutTrailingOnes(sample_weights.shape());
    if (!shape.empty() && given.size() <= 1) std::fill(shape.begin() + 1, shape.end(), 1);
    if (given != WithoutTrailingOnes(shape)) {
      return builder.Fail(Text("the sample weights are ", sample_weights.shape(),
                               ", expected one for each row or each element of ", losses.shape()));
    }
    const Var scale =
        BroadcastTo(Reshape(Cast(sample_weights, losses.dtype()), shape), losses.shape());
    losses = Weighted(losses, scale);
    weights = weights ? weights * scale : scale;
  }
  if (reduction == "none") return losses;
  const Var sum = ReduceSum(losses);
  if (reduction == "sum") return sum;
  CheckOption(builder, reduction == "mean", "reduction", reduction, "mean, sum or none");
  return WeightedMean(sum, weights ? ReduceSum(weights)
                                   : DimValue(builder, Product(losses.shape()), losses.dtype()));
}

Var ClassesLast(const Var& x, int axis) {
  if (axis == x.rank() - 1) return x;
  Ints order(x.rank());
  std::iota(order.begin(), order.end(), 0);
  std::rotate(order.begin() + axis, order.begin() + axis + 1, order.end());
  return Transpose(x, order);
}

// Absent if the options have none.
Var ClassWeights(const Var& scores, const ClassLossOptions& options) {
  const std::vector<double>& weights = options.class_weights;
  if (weights.empty()) return {};
  Builder builder = scores.builder();
  CheckOption(builder, scores.dim(-1) == weights.size(), "the number of class_weights",
              weights.size(), Text(scores.dim(-1)));
  for (const double weight : weights) CheckNonNegative(builder, "a class weight", weight);
  return Cast(builder.Constant(*Tensor::FromValues({std::ssize(weights)}, weights)),
              scores.dtype());
}

// A class with no share counts for nothing, even if its log probability is -inf.
Var AgainstShares(const Var& log_probabilities, const Var& shares) {
  const Var absent = Equal(shares, 0) & ~IsFinite(log_probabilities);
  return -ReduceSum(shares * Where(absent, 0, log_probabilities), {-1});
}

}  // namespace

Var WeightedMean(const Arg& sum, const Arg& weight) {
  return sum.builder().Op("weighted_mean", {sum, weight});
}

MeanParts PartsOfMean(const Var& mean) {
  const Vars parts = mean.builder().InputsOf(mean, "weighted_mean");
  return parts.empty() ? MeanParts{} : MeanParts{parts[0], parts[1]};
}

Var MeanSquaredError(const Arg& prediction, const Arg& target, const LossOptions& options,
                     const Var& sample_weights) {
  const auto in_scope = prediction.builder().InScope("mse");
  const Var wanted = Cast(Matched(target, prediction.shape(), prediction), prediction.dtype());
  return Reduced(Square(prediction - wanted), {}, sample_weights, options.reduction);
}

Var SoftmaxCrossEntropy(const Arg& logits, const Arg& labels, const ClassLossOptions& options,
                        const Var& sample_weights) {
  Builder builder = logits.builder();
  const auto in_scope = builder.InScope("softmax_cross_entropy");
  const double smoothing = options.label_smoothing;
  CheckOption(builder, smoothing >= 0 && smoothing <= 1, "label_smoothing", smoothing, "0 to 1");
  const absl::StatusOr<int> axis = ResolveAxis(options.axis, logits.rank());
  if (!axis.ok())
    return builder.Fail(WithContext(axis.status(), Text("the logits are ", logits.shape())));
  const Var scores = ClassesLast(logits, *axis);
  if (!builder.status().ok()) return builder.Fail(builder.status());
  const Dim classes = scores.dim(-1);
  const Var class_weights = ClassWeights(scores, options);
  const auto weighted = [&](const Var& shares) {
    return class_weights ? shares * class_weights : shares;
  };
  const Var even_share = smoothing / DimValue(builder, classes, scores.dtype());

  if (IsFloat(labels.dtype()) && labels.shape() == logits.shape() && classes != 1) {
    Var shares = Cast(ClassesLast(labels, *axis), scores.dtype());
    if (smoothing > 0) shares = shares * (1 - smoothing) + even_share;
    const Var log_probabilities = LogSoftmax(scores);
    return Reduced(AgainstShares(log_probabilities, weighted(shares)), {}, sample_weights,
                   options.reduction);
  }

  const Shape shape(scores.shape().begin(), scores.shape().end() - 1);
  const Var given =
      CheckedIndex(Matched(labels, shape, logits), classes, "label", options.ignore_index);
  const Var counts = NotEqual(given, options.ignore_index);
  const Var index = Reshape(Where(counts, given, -1), {Product(shape)});
  const Var rows = Reshape(scores, {Product(shape), classes});
  Var losses = Reshape(builder.Op("softmax_cross_entropy", {rows, index}), shape);
  Var weights = Cast(counts, scores.dtype());
  if (class_weights) {
    weights = Reshape(GatherAlong(class_weights, index, 0), shape);
    losses = Weighted(losses, weights);
  }
  if (smoothing > 0) {
    const Var log_probabilities = LogSoftmax(Where(Unsqueeze(counts, -1), scores, 0));
    const Var spread = Where(counts, AgainstShares(log_probabilities, weighted(even_share)), 0);
    losses = losses * (1 - smoothing) + spread;
  }
  return Reduced(losses, weights, sample_weights, options.reduction);
}

void AddLosses(Catalogue& catalogue) {
  AddOps(catalogue, LossOps());
  catalogue.AddLoss<LossOptions>("mse", "The squared error.", MeanSquaredError);
  catalogue.AddLoss<ClassLossOptions>("softmax_cross_entropy", "Cross-entropy on logits.",
                                      SoftmaxCrossEntropy);
}

}  // namespace scull
