// The pass JoinInt8 finds the layers of a quantised model, which a program stores as float ops
// between dequantize and quantize ops, and makes each one op on bytes.
//
// It visits the nodes in order. A convolution or product of dequantised operands starts a Layer,
// and each add, clamp or reshape of its result extends a copy of that Layer. Every such node is
// replaced by an op that also does the work of those before it. The earlier replacements are then
// unread, and the next pass drops them.
#include <algorithm>
#include <cmath>

#include "scull/executor/passes/graph/int8_ops.h"
#include "scull/executor/passes/passes.h"
#include "scull/framework/ir/rewriter.h"
#include "scull/framework/primitives.h"
#include "scull/operators/quantization/int8_layers.h"

namespace scull {
namespace {

// The operands and attributes of a kInt8ConvOp that computes a value.
struct Layer {
  std::string name;
  Var x, filter, filter_scales, bias, addend;
  Attrs attrs;
  Shape shape;             // Of the op's result.
  bool is_matrix = false;  // The value is then that result with the channels last, in any shape.

  bool is_clamped() const {
    return attrs.values().contains("low") || attrs.values().contains("high");
  }
};

// Bytes, and the floats that they stand for.
struct Rounded {
  Var bytes;
  Levels levels;
};

class Joiner {
 public:
  explicit Joiner(const Computation& source)
      : source_(source),
        graph_(source.graph),
        rewriter_(graph_, {.ops = WithInt8Ops(graph_.registry)}),
        readers_(graph_.values.size()) {}

  absl::StatusOr<Computation> Run() {
    const std::vector<bool> live = source_.LiveNodes();
    for (size_t i = 0; i < live.size(); ++i) {
      if (!live[i] || graph_.nodes[i].op.type == "identity") continue;
      for (const int id : graph_.nodes[i].inputs) ++readers_[graph_.Unaliased(id)];
    }
    for (const int id : source_.fetches) ++readers_[graph_.Unaliased(id)];
    for (size_t i = 0; i < live.size(); ++i) {
      if (live[i]) Rebuild(graph_.nodes[i]);
    }
    SCULL_ASSIGN_OR_RETURN(Rewritten joined, rewriter_.Finish(source_.fetches));
    return Computation{std::move(joined.graph), std::move(joined.values)};
  }

 private:
  int Input(const Node& node, size_t index) const { return graph_.Unaliased(node.inputs[index]); }
  const Type& TypeOf(int value) const { return graph_.values[value].type; }

  // The value of a finite float32 scalar constant.
  std::optional<double> NumberOf(int value) const {
    const Node* constant = graph_.ProducerOf(value, "constant");
    if (constant == nullptr || TypeOf(value) != Type{DType::kFloat32, {}}) return std::nullopt;
    const double number = constant->op.attrs.TensorOf("value").At(0);
    return std::isfinite(number) ? std::optional(number) : std::nullopt;
  }

  // The levels of a quantize or dequantize node, if it has one constant scale whose reciprocal is
  // safe to use.
  std::optional<Levels> LevelsIn(const Node& node, int bytes) const {
    const double scale = NumberOf(Input(node, 1)).value_or(0);
    constexpr double kLeastScale = 1e-15, kMostScale = 1e15;
    if (scale < kLeastScale || scale > kMostScale) return std::nullopt;
    return Levels{TypeOf(bytes).dtype, static_cast<int32_t>(node.op.attrs.Int("zero_point")),
                  static_cast<float>(scale)};
  }

  // The bytes that `value` was dequantised from, in its own arrangement.
  std::optional<Rounded> AsRounded(int value) {
    const Node* node = graph_.ProducerOf(value);
    if (node != nullptr && KeepsLevels(*node) && node->op.type != "max_pool") {
      std::optional<Rounded> rounded = AsRounded(node->inputs[0]);
      if (rounded) rounded->bytes = OnBytes(*node, rounded->bytes);
      return rounded;
    }
    if (node == nullptr || node->op.type != "dequantize") return std::nullopt;
    const std::optional<Levels> levels = LevelsIn(*node, node->inputs[0]);
    return levels ? std::optional(Rounded{rewriter_.Mapped(node->inputs[0]), *levels})
                  : std::nullopt;
  }

  // Applies a view or max pooling to the bytes, in place of the floats.
  Var OnBytes(const Node& node, const Var& bytes) {
    const std::string type = node.op.type == "max_pool" ? kInt8MaxPoolOp : node.op.type;
    return rewriter_.Add({.type = type, .name = node.op.name, .attrs = node.op.attrs}, {bytes})[0];
  }

  // The layer that computes `value`, if that has no more than so many readers.
  std::optional<Layer> Before(int value, int readers = 1) const {
    const auto found = layers_.find(value);
    if (found == layers_.end() || readers_[value] > readers) return std::nullopt;
    return found->second;
  }

  // What a dequantize node reads, as int8 around 0. Absent unless its zero point is the middle
  // level.
  Var SymmetricLevels(const Node& dequantize) const {
    constexpr int kMiddleOfUnsigned = 128;
    const Var& levels = rewriter_.Mapped(dequantize.inputs[0]);
    const int64_t zero = dequantize.op.attrs.Int("zero_point");
    if (levels.dtype() == DType::kInt8) return zero == 0 ? levels : Var();
    return zero == kMiddleOfUnsigned ? Cast(levels ^ kMiddleOfUnsigned, DType::kInt8) : Var();
  }

  // The layer that a convolution or product starts, if both its operands are dequantised.
  std::optional<Layer> Started(const Node& node) {
    const std::optional<Rounded> x = AsRounded(Input(node, 0));
    const Node* weights = graph_.ProducerOf(Input(node, 1), "dequantize");
    const std::optional<int> axis = Int8ChannelAxis(node.op.type, node.op.attrs,
                                                    TypeOf(node.inputs[0]), TypeOf(node.inputs[1]));
    if (!x || weights == nullptr || !axis) return std::nullopt;
    const Var filter = SymmetricLevels(*weights), scales = rewriter_.Mapped(weights->inputs[1]);
    if (!filter ||
        (scales.rank() > 0 && *ResolveAxis(weights->op.attrs.Int("axis"), filter.rank()) != *axis))
      return std::nullopt;
    const Dim channels = filter.dim(*axis);
    Layer layer{.name = node.op.name,
                .x = x->bytes,
                .filter = filter,
                .filter_scales = BroadcastTo(scales, {channels}),
                .bias = node.inputs.size() > 2 ? rewriter_.Mapped(node.inputs[2]) : Var(),
                .shape = TypeOf(node.outputs[0]).shape,
                .is_matrix = node.op.type == "matmul"};
    if (layer.is_matrix) {
      const Dim depth = layer.x.dim(-1),
                rows = Product({layer.shape.begin(), layer.shape.end() - 1});
      layer.x = Reshape(layer.x, {rows, depth, 1});
      layer.filter = Reshape(*axis == 0 ? filter : Transpose(filter, {1, 0}), {channels, depth, 1});
      layer.shape = {rows, channels, 1};
    } else {
      layer.attrs = node.op.attrs;
    }
    SetLevels(layer.attrs, "x", x->levels);
    return layer;
  }

  // The layer before `value`, with `other` added as its bias or its addend.
  std::optional<Layer> Summed(int value, int other) {
    std::optional<Layer> layer = Before(value);
    if (!layer || layer->is_clamped() || layer->addend) return std::nullopt;
    const Shape &own = TypeOf(value).shape, &given = TypeOf(other).shape;
    const Dim channels = layer->shape[1];
    const size_t from_end = layer->is_matrix ? 1 : own.size() - 1;
    if (given.size() >= from_end && given.size() <= own.size() && Product(given) == channels &&
        given[given.size() - from_end] == channels && !layer->bias) {
      layer->bias = Reshape(rewriter_.Mapped(other), {channels});
      return layer;
    }
    if (given != own) return std::nullopt;
    const std::optional<Rounded> rounded = AsRounded(other);
    layer->addend = Reshape(rounded ? rounded->bytes : rewriter_.Mapped(other), layer->shape);
    if (rounded) SetLevels(layer->attrs, "addend", rounded->levels);
    return layer;
  }

  // The layer with a bound on the side "low" or "high", if the kernel can still apply that.
  static std::optional<Layer> Bounded(std::optional<Layer> layer, const std::string& side,
                                      double bound) {
    // The kernel applies the lower bound first, so that cannot be added after an upper one.
    if (!layer || layer->attrs.values().contains(side) || layer->attrs.values().contains("high") ||
        (layer->is_clamped() && bound < layer->attrs.Float("low")))
      return std::nullopt;
    layer->attrs.Set(side, bound);
    return layer;
  }

  // Recognises either half of Clamp, which is where(x <= low, low, x) and then
  // where(high <= x, high, that). So x may have three readers, or two if there is only a high
  // bound.
  std::optional<Layer> Clamped(const Node& select) const {
    const Node* test = graph_.ProducerOf(Input(select, 0), "less_equal");
    const std::optional<double> bound = NumberOf(Input(select, 1));
    if (test == nullptr || !bound || readers_[Input(select, 0)] > 1) return std::nullopt;
    const int kept = Input(select, 2);
    if (Input(*test, 0) == kept && NumberOf(Input(*test, 1)) == bound)
      return Bounded(Before(kept, 3), "low", *bound);
    const int x = Input(*test, 1);
    const Node* raised = graph_.ProducerOf(kept, "where");
    const bool follows = raised != nullptr && Input(*raised, 2) == x && readers_[kept] == 1;
    if (NumberOf(Input(*test, 0)) != bound || (kept != x && !follows)) return std::nullopt;
    return Bounded(Before(kept, 2), "high", *bound);
  }

  std::optional<Layer> LayerEndingAt(const Node& node) {
    const std::string& type = node.op.type;
    if (type == "conv" || type == "matmul") return Started(node);
    if (type == "relu") return Bounded(Before(Input(node, 0)), "low", 0);
    if (type == "where") return Clamped(node);
    if (type == "add") {
      const std::optional<Layer> layer = Summed(Input(node, 0), Input(node, 1));
      return layer ? layer : Summed(Input(node, 1), Input(node, 0));
    }
    if (type != "reshape") return std::nullopt;
    const std::optional<Layer> layer = Before(Input(node, 0));
    const Shape& shape = TypeOf(node.outputs[0]).shape;
    return layer && layer->is_matrix && !shape.empty() && shape.back() == layer->shape[1]
               ? layer
               : std::nullopt;
  }

  Var Emit(const Layer& layer, const Shape& shape) {
    Vars inputs = {layer.x, layer.filter, layer.filter_scales,
                   layer.bias ? layer.bias : FullLike(layer.filter_scales, 0)};
    if (layer.addend) inputs.push_back(layer.addend);
    return Reshape(
        rewriter_.Add({.type = kInt8ConvOp, .name = layer.name, .attrs = layer.attrs}, inputs)[0],
        shape);
  }

  // The bytes of `value`, if they can be had without making its floats.
  Var BytesOf(int value, const Levels& levels) {
    const std::optional<Rounded> rounded = AsRounded(value);
    if (rounded && rounded->levels.dtype == levels.dtype && rounded->levels.zero == levels.zero &&
        rounded->levels.scale == levels.scale)
      return rounded->bytes;
    if (std::optional<Layer> layer = Before(value)) {
      SetLevels(layer->attrs, "y", levels);
      return Emit(*layer, TypeOf(value).shape);
    }
    const Node* node = graph_.ProducerOf(value);
    // Rounding moves up through a view or max pooling, if nothing else reads the floats or the
    // taps.
    if (node == nullptr || !KeepsLevels(*node) || readers_[value] > 1 ||
        readers_[node->outputs.back()] > (node->outputs.size() == 1 ? 1 : 0))
      return {};
    const Var bytes = BytesOf(Input(*node, 0), levels);
    return bytes ? OnBytes(*node, bytes) : Var();
  }

  void Rebuild(const Node& node) {
    const int result = node.outputs[0];
    if (std::optional<Layer> layer = LayerEndingAt(node)) {
      rewriter_.Replace(result, Emit(*layer, TypeOf(result).shape));
      layers_[result] = *std::move(layer);
      return;
    }
    if (node.op.type == "quantize") {
      const std::optional<Levels> levels = LevelsIn(node, result);
      if (const Var bytes = levels ? BytesOf(Input(node, 0), *levels) : Var())
        return rewriter_.Replace(result, bytes);
    }
    rewriter_.Copy(node);
  }

  const Computation& source_;
  const Graph& graph_;
  Rewriter rewriter_;
  // For each value, how many nodes and fetches read it, under its own name or another.
  std::vector<int> readers_;
  std::map<int, Layer> layers_;  // By the value that each computes.
};

}  // namespace

absl::Status JoinInt8(Computation& computation) {
  const auto is_dequantize = [](const Node& node) { return node.op.type == "dequantize"; };
  if (std::ranges::none_of(computation.graph.nodes, is_dequantize)) return {};
  SCULL_ASSIGN_OR_RETURN(computation, Joiner(computation).Run());
  return {};
}

}  // namespace scull
