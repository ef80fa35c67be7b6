// The op linear_cross_entropy takes (features, weight, labels). Its outputs are the rows' losses,
// and the gradient of each loss for its own row of features. Working that out while the logits are
// at hand spares the backward pass their product.
#include "scull/operators/losses/next_token_loss.h"

#include "scull/framework/primitives.h"
#include "scull/operators/families.h"
#include "scull/operators/losses/loss_parts.h"
#include "scull/operators/nn/activations.h"

namespace scull {
namespace {

constexpr char kLinearCrossEntropy[] = "linear_cross_entropy";

absl::StatusOr<Types> InferLinearCrossEntropy(const Types& in, const Attrs&) {
  const Type &features = in[0], &weight = in[1];
  if (features.shape.size() != 2 || !IsFloat(features.dtype) || weight.shape.size() != 2) {
    return InvalidArgument("the features are ", features, " and the weight ", weight,
                           ", expected floats [rows, width] and [classes, width]");
  }
  const Dim rows = features.shape[0];
  SCULL_RETURN_IF_ERROR(
      ExpectType("the weight", weight, {features.dtype, {weight.shape[0], features.shape[1]}}));
  SCULL_RETURN_IF_ERROR(ExpectType("the labels", in[2], {DType::kInt64, {rows}}));
  return Types{{features.dtype, {rows}}, features};
}

Var Logits(const OpContext& op) { return Matmul(op.x(0), op.x(1), {.transpose_b = true}); }

Var LogitGradients(const OpContext& op, const Var& logits, const Var& dlosses) {
  return op.builder().Op("softmax_cross_entropy_grad", {logits, op.x(2), dlosses});
}

Vars DecomposeLinearCrossEntropy(const OpContext& op) {
  const Var logits = Logits(op);
  const Var losses = op.builder().Op("softmax_cross_entropy", {logits, op.x(2)});
  return {losses, Matmul(LogitGradients(op, logits, FullLike(losses, 1)), op.x(1))};
}

Vars Gradient(const GradContext& g) {
  Var dfeatures = Unsqueeze(g.dy(0), 1) * g.y(1);
  if (!g.needs(1) && !g.has_dy(1)) return {dfeatures};
  const Var logits = Logits(g);
  Var dlogits = LogitGradients(g, logits, g.dy(0));
  if (!g.has_dy(1)) return {dfeatures, Matmul(dlogits, g.x(0), {.transpose_a = true})};

  // A second derivative also passes through the softmax, and through the second use of the weight.
  const Var shares = Softmax(logits), dshares = Matmul(g.dy(1), g.x(1), {.transpose_b = true});
  const Var pulled_back = shares * (dshares - ReduceSum(shares * dshares, {1}, true));
  const Var through_softmax = Where(Unsqueeze(g.x(2), 1) >= 0, pulled_back, 0);
  const Var errors = LogitGradients(g, logits, FullLike(g.y(0), 1));
  return {dfeatures + Matmul(through_softmax, g.x(1)),
          Matmul(dlogits + through_softmax, g.x(0), {.transpose_a = true}) +
              Matmul(errors, g.dy(1), {.transpose_a = true})};
}

}  // namespace

OpDef LinearCrossEntropyOp() {
  return OpDef(kLinearCrossEntropy)
      .Inputs(3)
      .Outputs(2)
      .Infers(InferLinearCrossEntropy)
      .Decomposes(DecomposeLinearCrossEntropy)
      .Gradient(Gradient);
}

Var LinearCrossEntropy(const Arg& features, const Arg& weight, const Arg& labels) {
  return features.builder().Op(kLinearCrossEntropy, {features, weight, labels});
}

Var NextTokenLoss(const Arg& features, const Arg& weight, const Arg& labels) {
  Builder builder = features.builder();
  const auto in_scope = builder.InScope("next_token_loss");
  if (features.rank() != 3 || labels.shape() != Shape{features.dim(0), features.dim(1)}) {
    return builder.Fail(Text("the features are ", features.type(), " and the labels ",
                             labels.type(),
                             ", expected [batch, length, width] and [batch, length]"));
  }
  // The last position has no token after it. A gather beyond the end gives 0, which becomes -1.
  const Var next = Iota(builder, {1, labels.dim(1)}, 1) + 1;
  const Var shifted = GatherAlong(Cast(labels, DType::kInt64) + 1, next, 1) - 1;
  const Dim rows = Product(labels.shape());
  const Var targets = Reshape(shifted, {rows});
  const Var losses =
      LinearCrossEntropy(Reshape(features, {rows, features.dim(2)}), weight, targets);
  return ReducedLoss(losses, Cast(targets >= 0, losses.dtype()), {}, "mean");
}

}  // namespace scull
