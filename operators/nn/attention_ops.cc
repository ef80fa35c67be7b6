// Scaled dot-product attention and its gradient.
//
// attention takes (query, key, value) and gives the result and each row's log-sum-exp of scores.
// attention_grad takes those three, the log-sum-exp, each row's sum of the result times its
// gradient, and that gradient. Both may then take a mask, which is added to the scores, and then
// dropout's random key and row offset.
#include <cmath>
#include <limits>

#include "scull/framework/primitives.h"
#include "scull/operators/families.h"

namespace scull {
namespace {

using C = const OpContext&;
using G = const GradContext&;

constexpr size_t kForwardOperands = 3, kGradOperands = 6;
constexpr double kInfinity = std::numeric_limits<double>::infinity();

// Which optional operands an op has. The mask is one operand, and dropout's are two.
struct OptionalOperands {
  explicit OptionalOperands(size_t count)
      : has_mask(count == 1 || count == 3), has_dropout_key(count == 2 || count == 3) {}
  bool has_mask, has_dropout_key;
};

Type WithLastSize(Type type, const Dim& size) {
  type.shape.back() = size;
  return type;
}

absl::Status CheckOptional(const Types& optional, const Type& scores, const Attrs& attrs) {
  if (OptionalOperands(optional.size()).has_mask) {
    const absl::StatusOr<Shape> both = BroadcastShapes(optional[0].shape, scores.shape);
    if (optional[0].dtype != scores.dtype || !both.ok() || *both != scores.shape) {
      return InvalidArgument("the mask is ", optional[0], ", expected it to broadcast to ", scores);
    }
  }
  const double rate = attrs.Float("dropout");
  if (!(rate >= 0 && rate <= 1)) return InvalidArgument("dropout is ", rate, ", expected 0 to 1");
  if (!OptionalOperands(optional.size()).has_dropout_key) {
    return rate == 0 ? absl::OkStatus() : InvalidArgument("dropout needs a key and a row offset");
  }
  SCULL_RETURN_IF_ERROR(ExpectType("the random key", optional.end()[-2], {DType::kInt64}));
  return ExpectType("the row offset", optional.back(), {DType::kInt64});
}

// Checks the inputs of either op, which has `operands` required ones, and gives the types of the
// forward op's outputs.
absl::StatusOr<Types> Attended(size_t operands, const Types& in, const Attrs& attrs) {
  SCULL_RETURN_IF_ERROR(SameAsFloatInput(in, attrs).status());
  const Type &query = in[0], &key = in[1], &value = in[2];
  const size_t rank = query.shape.size();
  if (rank < 2 || key.shape.size() != rank || value.shape.size() != rank) {
    return InvalidArgument("query ", query.shape, ", key ", key.shape, " and value ", value.shape,
                           " need one rank, at least 2");
  }
  if (!std::isfinite(attrs.Float("scale"))) {
    return InvalidArgument("scale is ", attrs.Float("scale"), ", expected a finite number");
  }
  Type keys = query;
  const Dim length = key.shape[rank - 2];
  keys.shape[rank - 2] = length;
  SCULL_RETURN_IF_ERROR(ExpectType("the key", key, keys));
  SCULL_RETURN_IF_ERROR(ExpectType("the value", value, WithLastSize(keys, value.shape.back())));
  SCULL_RETURN_IF_ERROR(CheckOptional({in.begin() + static_cast<int>(operands), in.end()},
                                      WithLastSize(query, length), attrs));
  return Types{WithLastSize(query, value.shape.back()), WithLastSize(query, 1)};
}

absl::StatusOr<Types> InferAttentionGrad(const Types& in, const Attrs& attrs) {
  SCULL_ASSIGN_OR_RETURN(const Types forward, Attended(kGradOperands, in, attrs));
  SCULL_RETURN_IF_ERROR(ExpectType("the log-sum-exp", in[3], forward[1]));
  SCULL_RETURN_IF_ERROR(ExpectType("the row sums", in[4], forward[1]));
  SCULL_RETURN_IF_ERROR(ExpectType("the gradient", in[5], forward[0]));
  Types gradients = {in[0], in[1], in[2]};
  if (!attrs.Flag("mask_gradient")) return gradients;
  if (!OptionalOperands(in.size() - kGradOperands).has_mask)
    return InvalidArgument("mask_gradient needs a mask");
  gradients.push_back(in[kGradOperands]);
  return gradients;
}

Var ScaledQuery(C op) { return op.x(0) * op.attrs().Float("scale"); }

Var Scores(C op, size_t operands) {
  Var scores = Matmul(ScaledQuery(op), op.x(1), {.transpose_b = true});
  if (OptionalOperands(op.inputs().size() - operands).has_mask) scores = scores + op.x(operands);
  if (!op.attrs().Flag("causal")) return scores;
  const Shape grid = {scores.dim(-2), scores.dim(-1)};
  const Var row = Iota(op.builder(), grid, 0);
  return Where(Iota(op.builder(), grid, 1) <= row, scores, -kInfinity);
}

Var Dropped(C op, const Var& weights) {
  const double rate = op.attrs().Float("dropout");
  if (rate == 0) return weights;
  return op.builder().Op("dropout", {weights, op.inputs().end()[-2], op.inputs().back()},
                         {{"rate", rate}});
}

// A row with every key masked gives zeros, and a log-sum-exp of 0.
Vars DecomposeAttention(C op) {
  const Var scores = Scores(op, kForwardOperands);
  const Var largest = ReduceMax(scores, {-1}, true);
  const Var shift = Where(Equal(largest, -kInfinity), 0, largest);
  const Var powers = Exp(scores - shift);
  const Var total = Maximum(ReduceSum(powers, {-1}, true), 1);
  return {Matmul(Dropped(op, powers), op.x(2)) / total, shift + Log(total)};
}

// The log-sum-exp only keeps the powers in range. Next to a mask such as -1e9 it has lost the log
// of the sum to rounding, so the powers are summed again. Dividing the row's gradient by that sum
// is cheaper than dividing each power.
Vars DecomposeAttentionGrad(C op) {
  const Var key = op.x(1), value = op.x(2);
  const Var powers = Exp(Scores(op, kGradOperands) - op.x(3));
  const Var sum = ReduceSum(powers, {-1}, true);
  const Var total = Where(Equal(sum, 0), 1, sum);
  const Var row_sums = op.x(4) / total, dy = op.x(5) / total;
  const Var dweights = Matmul(dy, value, {.transpose_b = true});
  const Var dscores = powers * (Dropped(op, dweights) - row_sums);
  Vars gradients = {Matmul(dscores, key) * op.attrs().Float("scale"),
                    Matmul(dscores, ScaledQuery(op), {.transpose_a = true}),
                    Matmul(Dropped(op, powers), dy, {.transpose_a = true})};
  if (op.attrs().Flag("mask_gradient")) {
    gradients.push_back(SumTo(dscores, op.x(kGradOperands).shape()));
  }
  return gradients;
}

Vars AttentionGradient(G g) {
  Var row_sums = ReduceSum(g.dy() * g.y(), {-1}, true);
  if (g.has_dy(1)) row_sums = row_sums - g.dy(1);
  Vars operands = g.inputs();
  operands.insert(operands.begin() + kForwardOperands, {g.y(1), row_sums, g.dy()});
  return g.builder().OpOutputs("attention_grad", operands,
                               g.attrs().With("mask_gradient", g.needs(kForwardOperands)));
}

Vars WithoutDropout(C op) {
  Vars operands = op.inputs();
  if (OptionalOperands(operands.size() - kForwardOperands).has_dropout_key)
    operands.resize(operands.size() - 2);
  return op.builder().OpOutputs("attention", operands, op.attrs().Without("dropout"));
}

OpDef AttentionFamily(const char* type, int operands) {
  return OpDef(type)
      .Inputs(operands, operands + 3)
      .RequiredAttr("scale", AttrKind::kFloat)
      .OptionalAttr("causal", false)
      .OptionalAttr("dropout", 0.0);
}

}  // namespace

std::vector<OpDef> AttentionOps() {
  return {
      AttentionFamily("attention", kForwardOperands)
          .Outputs(2)
          .Infers(std::bind_front(Attended, kForwardOperands))
          .Decomposes(DecomposeAttention)
          .TestForm(WithoutDropout)
          .Gradient(AttentionGradient),
      AttentionFamily("attention_grad", kGradOperands)
          .Outputs(OpDef::kAnyNumber)
          .OptionalAttr("mask_gradient", false)
          .Infers(InferAttentionGrad)
          .Decomposes(DecomposeAttentionGrad),
  };
}

}  // namespace scull
