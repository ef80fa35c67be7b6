#include "scull/io/formats/import/idioms.h"

#include <cmath>
#include <numbers>

#include "scull/io/formats/import/rule.h"
#include "scull/io/formats/rules/operands.h"
#include "scull/operators/control_flow.h"
#include "scull/operators/nn/activations.h"
#include "scull/operators/nn/attention.h"
#include "scull/operators/tensor/random.h"

namespace scull {
namespace {

constexpr int64_t kNoAxis = -100;  // Beyond any rank.

// A value of the net, to be matched against a formula by asking for its operands. An operand that
// does not match is an empty Term, whose own operands are empty too, so a chain needs no checks.
class Term {
 public:
  Term(TranslationState& translation, std::string name)
      : translation_(&translation),
        name_(std::move(name)),
        node_(translation.producers.Of(name_)) {}
  Term(TranslationState& translation, const NetNode& node)
      : translation_(&translation), node_(&node) {}

  Var var() const { return translation_->Find(name_); }
  bool Is(std::string_view type) const { return node_ != nullptr && node_->type == type; }
  bool IsSame(const Term& other) const { return !name_.empty() && name_ == other.name_; }
  NodeUse Use() const { return {*translation_, *node_, {}}; }

  // The operand, if a node of that type gives the term.
  Term Of(std::string_view type, size_t operand = 0) const {
    return {*translation_,
            Is(type) && operand < node_->inputs.size() ? node_->inputs[operand] : ""};
  }

  // NaN unless it is one constant number.
  double Number() const {
    const Var value = var();
    if (!value || Product(value.shape()) != 1) return NAN;
    return translation_->known.IfConstant(value).value_or(Tensor()).At(0);
  }
  bool IsNear(double value) const { return std::abs(Number() - value) < 1e-6; }

  // The term without the constant factors and divisors around it, which are multiplied into
  // `scale`.
  Term Unscaled(double& scale) const {
    for (const size_t side : {1, 0}) {
      const double factor =
          Is("Div") && side == 1 ? 1 / Of("Div", 1).Number() : Of("Mul", side).Number();
      if (!std::isfinite(factor)) continue;
      const Term rest = Of(node_->type, 1 - side);
      if (Of(node_->type, side).var().rank() > rest.var().rank()) continue;
      scale *= factor;
      return rest.Unscaled(scale);
    }
    return *this;
  }

  // Whether its node's attribute or second input names just the last axis.
  bool IsAlongLastAxis(const char* attribute, int64_t otherwise) const {
    int64_t axis = otherwise;
    if (const auto found = node_->attrs.find(attribute); found != node_->attrs.end()) {
      const Ints* list = std::get_if<Ints>(&found->second);
      if (list != nullptr && list->size() != 1) return false;
      axis = list != nullptr ? list->front() : Use().Int(attribute);
    } else if (node_->inputs.size() > 1) {
      const double given = Of(node_->type, 1).Number();
      axis = std::abs(given) < -kNoAxis ? static_cast<int64_t>(given) : otherwise;
    }
    return axis == -1 || axis == Of(node_->type).var().rank() - 1;
  }

  // What it is the mean of, along the last axis, which it keeps.
  Term MeanOfWhat() const {
    const bool fits =
        Is("ReduceMean") && IsAlongLastAxis("axes", kNoAxis) && Use().Flag("keepdims", true);
    return Of(fits ? "ReduceMean" : "");
  }

 private:
  TranslationState* translation_;
  std::string name_;
  const NetNode* node_;
};

// x * (1 + erf(x / sqrt(2))) / 2, with the factors in any order.
Var AsGelu(const Term& whole) {
  double scale = 1;
  const Term product = whole.Unscaled(scale);
  for (const size_t side : {0, 1}) {
    double outer = scale, inner = 1;
    const Term x = product.Of("Mul", side).Unscaled(outer);
    const Term gate = product.Of("Mul", 1 - side).Unscaled(outer);
    const size_t one = gate.Of("Add", 0).IsNear(1) ? 0 : 1;
    if (gate.Of("Add", one).IsNear(1) &&
        gate.Of("Add", 1 - one).Of("Erf").Unscaled(inner).IsSame(x) &&
        std::abs(inner * std::numbers::sqrt2 - 1) < 1e-6 && outer == 0.5) {
      return Gelu(x.var());
    }
  }
  return {};
}

// (x - mean) / sqrt(mean of the squares + epsilon) * weight + bias.
Var AsLayerNorm(const Term& whole) {
  const Term scaled = whole.Of("Add", 0);
  const size_t side = scaled.Of("Mul", 0).Is("Div") ? 0 : 1;
  const Term ratio = scaled.Of("Mul", side), centered = ratio.Of("Div", 0),
             x = centered.Of("Sub", 0);
  const Term spread = ratio.Of("Div", 1).Of("Sqrt"), squares = spread.Of("Add", 0).MeanOfWhat();
  const double epsilon = spread.Of("Add", 1).Number();
  const bool squared =
      (squares.Of("Pow", 0).IsSame(centered) && squares.Of("Pow", 1).IsNear(2)) ||
      (squares.Of("Mul", 0).IsSame(centered) && squares.Of("Mul", 1).IsSame(centered));
  if (!squared || !centered.Of("Sub", 1).MeanOfWhat().IsSame(x) || !(epsilon >= 0 && epsilon < 1))
    return {};
  const Var weight = scaled.Of("Mul", 1 - side).var(), bias = whole.Of("Add", 1).var();
  if (!IsFloat(weight.dtype()) || weight.shape() != Shape{x.var().dim(-1)} ||
      bias.type() != weight.type())
    return {};
  return weight.builder().Op("layer_norm", {x.var(), weight, bias}, {{"epsilon", epsilon}});
}

// softmax(scale * query * keys + mask) * value, perhaps with dropout, and with the zeros that
// PyTorch puts in a row whose keys are all masked.
Var AsAttention(const Term& whole) {
  AttentionOptions options;
  Term weights = whole.Of("MatMul", 0);
  if (weights.Is("Dropout")) {
    const Term ratio = weights.Of("Dropout", 1), training = weights.Of("Dropout", 2);
    options.dropout = ratio.var() ? ratio.Number() : weights.Use().Float("ratio", 0.5);
    if (std::isnan(options.dropout) || (training.var() && std::isnan(training.Number()))) return {};
    weights = weights.Of("Dropout");
  }
  if (weights.Of("Where", 0).Of("IsNaN").IsSame(weights.Of("Where", 2)) &&
      weights.Of("Where", 1).IsNear(0))
    weights = weights.Of("Where", 2);
  if (!weights.Is("Softmax") ||
      !weights.IsAlongLastAxis("axis", weights.Use().opset() < 13 ? 1 : -1))
    return {};
  double scale = 1, unused = 1;
  Term scores = weights.Of("Softmax");
  if (scores.Is("Add")) {
    const size_t side = scores.Of("Add", 0).Unscaled(unused).Is("MatMul") ? 0 : 1;
    options.mask = scores.Of("Add", 1 - side).var();
    scores = scores.Of("Add", side);
  }
  scores = scores.Unscaled(scale);
  const Var query = scores.Of("MatMul", 0).Unscaled(scale).var();
  const Var keys = scores.Of("MatMul", 1).Unscaled(scale).var(),
            value = whole.Of("MatMul", 1).var();
  const int rank = query.rank();
  const auto leading = [](const Var& x) { return Shape(x.shape().begin(), x.shape().end() - 2); };
  if (rank < 3 || keys.rank() != rank || value.rank() != rank || leading(keys) != leading(query) ||
      leading(value) != leading(query) || keys.dim(-1) != value.dim(-2) ||
      keys.dim(-2) != query.dim(-1) || !query.dim(-1).is_constant() || !std::isfinite(scale)) {
    return {};
  }
  const Shape grid = scores.var().shape();
  if (options.mask && BroadcastShapes(options.mask.shape(), grid).value_or(Shape()) != grid)
    return {};
  options.scale = scale;
  return ScaledDotProductAttention(query, MovedAxis(keys, rank - 1, rank - 2), value, options);
}

// x * (uniform < keep) / keep. The draws are made anew, so that a freed batch has one for each row.
Var AsDropPath(const Term& whole) {
  for (const size_t side : {1, 0}) {
    const Term gate = whole.Of("Mul", side), kept = gate.Of("Div").Of("Cast");
    const Term draws = kept.Of("Less");
    const double keep = gate.Of("Div", 1).Number();
    const Var x = whole.Of("Mul", 1 - side).var();
    if (!draws.Is("RandomUniformLike") || draws.Use().Float("low") != 0 ||
        draws.Use().Float("high", 1) != 1 || !kept.Of("Less", 1).IsNear(keep) || keep <= 0 ||
        x.rank() == 0 || gate.var().rank() != x.rank()) {
      continue;
    }
    Shape shape = gate.var().shape();
    for (int axis = 0; axis < x.rank(); ++axis) {
      if (x.dim(axis) == 1 && shape[axis] != 1) return {};
      if (axis == 0 || shape[axis] != 1) shape[axis] = x.dim(axis);
    }
    return IfTraining(Where(RandomUniform(x.builder(), shape) < keep, x / keep, 0), x);
  }
  return {};
}

}  // namespace

Var AsWholeOp(const NetNode& node, TranslationState& translation) {
  const Term whole(translation, node);
  const auto noted = [&](const Var& op, const char* name) {
    if (op)
      translation.notes.insert(Text(name, " is written out in several nodes, and runs as one op"));
    return op;
  };
  if (const Var dropped = AsDropPath(whole)) {
    translation.notes.insert(
        "drop path is written out in several nodes, and acts in training alone");
    return dropped;
  }
  if (whole.Is("Mul") || whole.Is("Div")) return noted(AsGelu(whole), "GELU");
  if (whole.Is("Add")) return noted(AsLayerNorm(whole), "layer norm");
  return whole.Is("MatMul") ? noted(AsAttention(whole), "attention") : Var();
}

}  // namespace scull
