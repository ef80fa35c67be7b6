// These rules import the losses that ONNX has as ops.
#include <limits>

#include "scull/io/formats/rules/families.h"
#include "scull/io/formats/rules/operands.h"
#include "scull/operators/losses/losses.h"
#include "scull/operators/nn/activations.h"

namespace scull {
namespace {

template <Var (*kLoss)(const Arg&, const Arg&, const ClassLossOptions&, const Var&)>
RuleResult ClassLoss(const NodeUse& use) {
  const Var scores = use.x();
  SCULL_RETURN_IF_ERROR(ExpectRank(scores, "the input", 2, kAnyRank));
  Shape shape = scores.shape();
  shape.erase(shape.begin() + 1);
  const Var labels = Cast(InShape(use.x(1), shape, "the target"), DType::kInt64);
  Var weights;
  if (use.x(2)) {
    const Var by_class = InShape(use.x(2), {scores.dim(1)}, "the weight");
    weights = Reshape(GatherAlong(by_class, Reshape(labels, {Product(shape)}), 0), shape);
  }
  const ClassLossOptions options{
      .reduction = use.String("reduction", "mean"),
      .ignore_index = use.Int("ignore_index", std::numeric_limits<int64_t>::min())};
  Vars outputs = {kLoss(scores, labels, options, weights)};
  if (kLoss == SoftmaxCrossEntropy && use.wants(1))
    outputs.push_back(LogSoftmax(scores, {.axis = 1}));
  return outputs;
}

}  // namespace

Rules LossRules() {
  return {
      {"NegativeLogLikelihoodLoss", 2, 3, "ignore_index reduction",
       ClassLoss<NegativeLogLikelihood>},
      {"SoftmaxCrossEntropyLoss", 2, 3, "ignore_index reduction", ClassLoss<SoftmaxCrossEntropy>},
  };
}

}  // namespace scull
