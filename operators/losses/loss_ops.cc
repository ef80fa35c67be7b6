// The ops behind the losses: the weighted mean, and cross-entropy with its gradient.
#include "scull/framework/primitives.h"
#include "scull/operators/families.h"

namespace scull {
namespace {

using C = const OpContext&;
using G = const GradContext&;

absl::StatusOr<Types> InferWeightedMean(const Types& in, const Attrs& attrs) {
  SCULL_RETURN_IF_ERROR(ExpectType("the sum", in[0], {in[0].dtype}));
  SCULL_RETURN_IF_ERROR(ExpectType("the weight", in[1], in[0]));
  return SameAsFloatInput(in, attrs);
}

Var OverWeight(const Var& value, const Var& weight) {
  const Var empty = Equal(weight, 0);
  return Where(empty, 0, value / weight);
}

// The type of the loss for each row of `logits` [rows, classes] and int64 `labels` [rows].
absl::StatusOr<Types> InferRowLosses(const Types& in, const Attrs&) {
  if (in[0].shape.size() != 2 || !IsFloat(in[0].dtype)) {
    return InvalidArgument("the logits are ", in[0], ", expected floats [rows, classes]");
  }
  SCULL_RETURN_IF_ERROR(ExpectType("the labels", in[1], {DType::kInt64, {in[0].shape[0]}}));
  return Types{{in[0].dtype, {in[0].shape[0]}}};
}

absl::StatusOr<Types> InferLogitGradient(const Types& in, const Attrs& attrs) {
  SCULL_ASSIGN_OR_RETURN(const Types losses, InferRowLosses(in, attrs));
  SCULL_RETURN_IF_ERROR(ExpectType("the gradient", in[2], losses[0]));
  return Types{in[0]};
}

// What the loss and its gradient share; the executor computes it once.
struct SoftmaxRows {
  explicit SoftmaxRows(C op)
      : labels(Unsqueeze(op.x(1), 1)),
        counts(labels >= 0),
        shifted(op.x() - ReduceMax(op.x(), {1}, true)),
        powers(Exp(shifted)),
        total(ReduceSum(powers, {1}, true)) {}

  Var labels, counts, shifted, powers, total;
};

// The labels of a hand-written program may be anything, so the op checks them itself.
Vars DecomposeCrossEntropy(C op) {
  const SoftmaxRows rows(op);
  const Var classes = DimValue(op.builder(), op.x().dim(1));
  const Var labels = Checked(rows.labels, rows.labels < classes,
                             "label {0} is not in the range [0, {1})", {rows.labels, classes});
  const Var picked = GatherAlong(rows.shifted, labels, 1);
  return {Squeeze(Where(rows.counts, Log(rows.total) - picked, 0), 1)};
}

Vars DecomposeLogitGradient(C op) {
  const SoftmaxRows rows(op);
  const Var one_hot =
      Cast(Equal(rows.labels, Iota(op.builder(), {op.x().dim(1)}, 0)), op.x().dtype());
  const Var error = rows.powers / rows.total - one_hot;
  return {Where(rows.counts, error * Unsqueeze(op.x(2), 1), 0)};
}

}  // namespace

std::vector<OpDef> LossOps() {
  return {
      OpDef("weighted_mean")
          .Inputs(2)
          .Infers(InferWeightedMean)
          .Decomposes([](C op) -> Vars { return {OverWeight(op.x(0), op.x(1))}; })
          .Gradient([](G g) -> Vars {
            const Var by_sum = OverWeight(g.dy(), g.x(1));
            return {by_sum, -(by_sum * g.y())};
          }),
      // A row with a negative label is ignored: its loss and gradient are 0 whatever its logits.
      OpDef("softmax_cross_entropy")
          .Inputs(2)
          .Infers(InferRowLosses)
          .Decomposes(DecomposeCrossEntropy)
          .Gradient([](G g) -> Vars {
            return {g.builder().Op("softmax_cross_entropy_grad", {g.x(0), g.x(1), g.dy()})};
          }),
      OpDef("softmax_cross_entropy_grad")
          .Inputs(3)
          .Infers(InferLogitGradient)
          .Decomposes(DecomposeLogitGradient),
      LinearCrossEntropyOp(),
  };
}

}  // namespace scull
