#include "scull/estimator/shapes/idle_gathers.h"

#include <algorithm>
#include <optional>

#include "scull/estimator/shapes/axis_trace.h"

namespace scull {
namespace {

using Formula = std::optional<Dim>;

// Works out an element of an int64 or bool value as a formula, if it follows from sizes alone. Even
// the operands that are not chosen must have one, so that none hides a check that could fail.
//
// A place on an axis whose size is the symbol n is the symbol n__before, and n itself is written as
// n__before + 1 + n__after. Every symbol is then 0 or more, and so is a formula that has no minus.
class Formulas {
 public:
  explicit Formulas(const Graph& graph) : graph_(graph) {}

  // Whether each element of `value` is its own row-major position.
  bool CountsItsElements(int value) {
    while (const Node* reshape = graph_.ProducerOf(value, "reshape")) {
      if (Product(ShapeOf(value)) != Product(ShapeOf(reshape->inputs[0]))) return false;
      value = reshape->inputs[0];
    }
    const std::optional<Shape> place = AnyPlace(value);
    if (!place) return false;
    Dim position = 0;
    for (size_t axis = 0; axis < place->size(); ++axis)
      position = position * Spelled(ShapeOf(value)[axis]) + (*place)[axis];
    return position.is_valid() && At(value, *place) == position;
  }

 private:
  // Values that are read twice are worked out twice, so the work needs a limit.
  static constexpr int kMostSteps = 20'000, kMostDepth = 200;

  const Shape& ShapeOf(int value) const { return graph_.values[value].type.shape; }
  static Dim Before(const std::string& symbol) { return Text(symbol, "__before").c_str(); }

  static Dim Spelled(const Dim& size) {
    SymbolValues spelled;
    for (const std::string& symbol : size.Symbols())
      spelled[symbol] = Before(symbol) + 1 + Text(symbol, "__after").c_str();
    return size.Substitute(spelled);
  }

  static bool IsNeverNegative(const Dim& formula) {
    return formula.is_valid() && ToString(formula).find('-') == std::string::npos;
  }

  // A place that stands for every element. Each size must be 1 or a symbol of its own.
  std::optional<Shape> AnyPlace(int value) const {
    Shape place;
    for (const Dim& size : ShapeOf(value)) {
      if (size != 1 && (size.symbol().empty() || std::ranges::count(ShapeOf(value), size) > 1))
        return std::nullopt;
      place.push_back(size == 1 ? Dim(0) : Before(size.symbol()));
    }
    return place;
  }

  Formula At(int value, const Shape& place) {
    const Node* node = graph_.ProducerOf(value);
    const DType dtype = graph_.values[value].type.dtype;
    if (node == nullptr || (dtype != DType::kInt64 && dtype != DType::kBool) ||
        ++steps_ > kMostSteps || depth_ == kMostDepth)
      return std::nullopt;
    ++depth_;
    Formula formula = Of(*node, place);
    --depth_;
    return formula;
  }

  // An operand's element, where it is broadcast to `place`.
  Formula Operand(const Node& node, size_t input, const Shape& place) {
    const Shape& shape = ShapeOf(node.inputs[input]);
    Shape own(place.end() - std::ssize(shape), place.end());
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      if (shape[axis] == 1) own[axis] = 0;
    }
    return At(node.inputs[input], own);
  }

  Formula Of(const Node& node, const Shape& place) {
    const std::string& type = node.op.type;
    if (type == "constant") {
      const Tensor& tensor = node.op.attrs.TensorOf("value");
      if (tensor.size() != 1) return std::nullopt;
      return tensor.dtype() == DType::kBool ? Dim(tensor.data<bool>()[0])
                                            : Dim(tensor.data<int64_t>()[0]);
    }
    if (type == "dim") return Spelled(node.op.attrs.ShapeOf("size")[0]);
    if (type == "iota") return place[AxisOf(node, place.size())];
    if (type == "identity" || type == "broadcast") return Operand(node, 0, place);
    if (type == "reshape" || type == "slice" || type == "concat") return OfView(node, place);
    if (type == "check") {
      const std::optional<Shape> anywhere = AnyPlace(node.inputs[1]);
      if (!anywhere || At(node.inputs[1], *anywhere) != Dim(1)) return std::nullopt;
      return At(node.inputs[0], place);
    }
    if (type == "where") {
      const Formula condition = Operand(node, 0, place);
      const Formula if_true = Operand(node, 1, place), if_false = Operand(node, 2, place);
      if (!condition || !if_true || !if_false) return std::nullopt;
      return *condition == 1 ? if_true : if_false;
    }
    if (type != "add" && type != "mul" && type != "and" && type != "less" && type != "less_equal")
      return std::nullopt;
    const Formula a = Operand(node, 0, place), b = Operand(node, 1, place);
    if (!a || !b) return std::nullopt;
    if (type == "add") return *a + *b;
    if (type == "mul") return *a * *b;
    if (type == "and")
      return graph_.values[node.outputs[0]].type.dtype == DType::kBool ? Formula(*a * *b)
                                                                       : std::nullopt;
    const Dim margin = *b - *a - (type == "less" ? 1 : 0);
    if (IsNeverNegative(margin)) return Dim(1);
    return IsNeverNegative(Dim(-1) - margin) ? Formula(0) : std::nullopt;
  }

  Formula OfView(const Node& node, Shape place) {
    const int first = node.inputs[0];
    if (node.op.type == "reshape") {  // Only one that adds or drops axes of size 1.
      const Shape &from = ShapeOf(first), &to = ShapeOf(node.outputs[0]);
      if (Product(from) != Product(to)) return std::nullopt;
      Shape own(from.size(), 0);
      size_t at = 0;
      for (size_t axis = 0; axis < from.size(); ++axis) {
        if (from[axis] == 1) continue;
        while (at < to.size() && to[at] == 1) ++at;
        if (at == to.size() || to[at] != from[axis]) return std::nullopt;
        own[axis] = place[at++];
      }
      return At(first, own);
    }
    const int axis = AxisOf(node, place.size());
    if (node.op.type == "slice") {
      const Shape& range = node.op.attrs.ShapeOf("range");
      if (!IsConstant(range) || !ShapeOf(first)[axis].is_constant()) return std::nullopt;
      place[axis] = range[0] + place[axis] * node.op.attrs.Int("step");
      return At(first, place);
    }
    Formula chosen;
    const Dim wanted = std::exchange(place[axis], 0);
    for (size_t part = 0; part < node.inputs.size(); ++part) {
      if (ShapeOf(node.inputs[part])[axis] != 1) return std::nullopt;
      const Formula element = At(node.inputs[part], place);
      if (!element) return std::nullopt;
      if (wanted == part) chosen = element;
    }
    return chosen;
  }

  const Graph& graph_;
  int steps_ = 0, depth_ = 0;
};

bool IsIdleGather(const Graph& graph, const Node& node) {
  if (node.op.type != "gather") return false;
  const Shape& data = graph.values[node.inputs[0]].type.shape;
  const Shape& index = graph.values[node.inputs[1]].type.shape;
  const int axis = AxisOf(node, data.size());
  return !data[axis].is_constant() && index[axis] == data[axis] && Product(index) == data[axis] &&
         Formulas(graph).CountsItsElements(node.inputs[1]);
}

}  // namespace

absl::StatusOr<Graph> WithoutIdleGathers(const Program& program,
                                         const std::vector<std::string>& fetches) {
  SCULL_ASSIGN_OR_RETURN(Graph graph, Graph::FromBlock(program.desc().block, program.registry()));
  bool has_changed = false;
  for (Node& node : graph.nodes) {
    if (!IsIdleGather(graph, node)) continue;
    node.def = program.registry().Find("identity");
    node.op.type = "identity";
    node.op.attrs = {};
    node.inputs.resize(1);
    has_changed = true;
  }
  if (!has_changed) return graph;
  std::vector<bool> roots(graph.nodes.size());
  for (const std::string& name : fetches) {
    const int producer = graph.values[graph.Find(name)].producer;
    if (producer >= 0) roots[producer] = true;
  }
  return Graph::FromBlock(graph.ToBlock(graph.Needed(roots)), program.registry());
}

}  // namespace scull
