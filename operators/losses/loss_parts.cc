#include "scull/operators/losses/loss_parts.h"

#include <algorithm>

#include "scull/framework/ir/derivatives.h"
#include "scull/framework/ir/editor.h"
#include "scull/framework/primitives.h"
#include "scull/operators/losses/weighted_mean.h"
#include "scull/operators/options.h"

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

}  // namespace

Var MatchedTarget(const Var& target, const Shape& shape, const Var& prediction) {
  if (target.shape() == shape || target.shape() == WithTrailingOne(shape) ||
      WithTrailingOne(target.shape()) == shape) {
    return Reshape(target, shape);
  }
  return prediction.builder().Fail(Text("the prediction is ", prediction.shape(),
                                        " but the target is ", target.shape(), ", expected ", shape,
                                        "; a loss does not broadcast"));
}

Var TargetLike(const Var& prediction, const Var& target) {
  CheckOption(prediction.builder(), IsFloat(prediction.dtype()), "the prediction",
              prediction.type(), "floats");
  return Cast(MatchedTarget(target, prediction.shape(), prediction), prediction.dtype());
}

Var CheckedShares(const Var& shares, const std::string& what) {
  const Var finite = IsFinite(shares);
  return Checked(shares, finite & (shares >= 0), what + " {0} is not a finite number, 0 or more",
                 {shares});
}

Var LimitedLog(const Var& probability, const Var& exact_log) {
  const Var value = StopGradient(Maximum(exact_log, -100));
  const Var fixed = StopGradient(probability);
  const Var change = probability - fixed;  // 0, with the probability's gradient.
  constexpr double kLeast = 1e-12;
  return DifferentiatedAs(value + change / Maximum(fixed, kLeast), [&] {
    return Log(Maximum(probability, kLeast)) + Minimum(probability, kLeast) / kLeast;
  });
}

const Node* ProducerBehindReshapes(Var x, const std::string& type) {
  while (x.ok()) {
    if (const Node* producer = ProducerOf(x, type)) return producer;
    Vars before = x.builder().InputsOf(x, "reshape");
    if (before.empty()) before = x.builder().InputsOf(x, "transpose");
    x = before.empty() ? Var() : before[0];
  }
  return nullptr;
}

Var WeightedLosses(const Var& losses, const Var& weights) {
  return Where(Equal(weights, 0) & ~IsFinite(losses), 0, losses) * weights;
}

Var ReducedLoss(Var losses, Var weights, const Var& sample_weights, const std::string& reduction) {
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
    losses = WeightedLosses(losses, scale);
    weights = weights ? weights * scale : scale;
  }
  if (reduction == "none") return losses;
  const Var sum = ReduceSum(losses);
  if (reduction == "sum") return sum;
  CheckOption(builder, reduction == "mean", "reduction", reduction, "mean, sum or none");
  return WeightedMean(sum, weights ? ReduceSum(weights)
                                   : DimValue(builder, Product(losses.shape()), losses.dtype()));
}

}  // namespace scull
