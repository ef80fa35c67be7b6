#include "scull/estimator/shapes/axis_trace.h"

#include <algorithm>
#include <numeric>

#include "scull/framework/ir/rewriter.h"
#include "scull/framework/op_def.h"
#include "scull/operators/control/loop_form.h"

namespace scull {
namespace {

Dim ProductAfter(const Shape& shape, int axis) {
  return Product({shape.begin() + axis + 1, shape.end()});
}

int RankOf(const Shape& shape) { return static_cast<int>(shape.size()); }

}  // namespace

int AxisOf(const Node& node, size_t rank) {
  return ResolveAxis(node.op.attrs.Int("axis"), rank).value_or(0);
}

std::optional<Line> LineOf(const Dim& size, const std::string& symbol) {
  const Dim unknown(symbol.c_str());
  const Dim at_zero = size.Substitute({{symbol, 0}}), at_one = size.Substitute({{symbol, 1}});
  if (size == (at_one - at_zero) * unknown + at_zero) return Line{at_one - at_zero, at_zero};
  // A mean's divisor is kept from going below 1, which a real length never does.
  if (size == at_one * unknown || size == Max(at_one * unknown, 1)) return Line{at_one, 0};
  return std::nullopt;
}

absl::StatusOr<LoweredGraph> LoweredGraph::Of(const Graph& source) {
  const auto decomposes = [](const Graph&, const Node& node) {
    return node.op.type != "attention" && !IsLoop(node.op.type);
  };
  Rewriter rewriter(source, {.decomposes = decomposes});
  std::vector<size_t> first_nodes = {0};
  for (const Node& node : source.nodes) {
    rewriter.Copy(node);
    first_nodes.push_back(rewriter.graph().nodes.size());
  }
  std::vector<int> all(source.values.size());
  std::iota(all.begin(), all.end(), 0);
  SCULL_ASSIGN_OR_RETURN(Rewritten lowered, rewriter.Finish(all));
  return LoweredGraph{std::move(lowered.graph), std::move(lowered.values), std::move(first_nodes)};
}

AxisTrace::AxisTrace(const Graph& graph, std::string symbol, AxisUse use)
    : graph_(graph),
      symbol_(std::move(symbol)),
      size_(symbol_.c_str()),
      use_(use),
      layouts_(graph.values.size()),
      follows_from_positions_(graph.values.size()) {
  const auto record = [&](int value, Layout layout) {
    if (Explains(layout, ShapeOf(value))) layouts_[value] = std::move(layout);
  };
  for (int value = 0; value < std::ssize(graph.values); ++value) {
    if (graph.values[value].kind != VarKind::kValue) record(value, PlainLayout(ShapeOf(value)));
  }
  for (const Node& node : graph.nodes) {
    needs_length_.push_back(false);
    const bool counts =
        node.op.type == "iota" || node.op.type == "cumsum" || node.op.type == "slice" ||
        std::ranges::any_of(node.inputs, [&](int value) { return follows_from_positions_[value]; });
    for (const int value : node.outputs) follows_from_positions_[value] = counts;
    if (!std::ranges::all_of(node.inputs, [&](int value) { return IsProven(value); })) continue;
    if (IsLoop(node.op.type)) {
      if (!TraceLoop(node)) continue;
      for (const int value : node.outputs) record(value, PlainLayout(ShapeOf(value)));
    } else if (const MaybeLayout layout = Trace(node)) {
      for (const int value : node.outputs) record(value, *layout);
    }
  }
}

bool AxisTrace::IsPlain(int value) const {
  return IsProven(value) && std::ranges::all_of(ShapeOf(value), [&](const Dim& size) {
           return size == size_ || !Mentions(size);
         });
}

bool AxisTrace::Mentions(const Dim& size) const {
  return !size.is_constant() && size.Symbols().contains(symbol_);
}

bool AxisTrace::Mentions(const Shape& shape) const {
  return std::ranges::any_of(shape, [&](const Dim& size) { return Mentions(size); });
}

AxisTrace::Layout AxisTrace::PlainLayout(const Shape& shape) const {
  Layout layout;
  for (int axis = 0; axis < RankOf(shape); ++axis) {
    if (shape[axis] == size_) layout.push_back({axis});
  }
  return layout;
}

// Whether the factors account for all that the symbol does in the shape. Every result must pass
// this, which is how operands whose layouts disagree, and sizes such as `length + 1`, are caught.
bool AxisTrace::Explains(const Layout& layout, const Shape& shape) const {
  if (use_ == AxisUse::kRows && layout.size() > 1) return false;
  for (int axis = 0; axis < RankOf(shape); ++axis) {
    Dim explained = shape[axis].Substitute({{symbol_, 1}});
    for (const Factor& factor : layout) {
      if (factor.axis == axis) explained = explained * size_;
    }
    if (explained != shape[axis]) return false;
  }
  return true;
}

// The layout of a proven value, without the factors on one axis.
AxisTrace::Layout AxisTrace::Without(int value, int axis) const {
  Layout layout = layouts_[value].value_or(Layout());
  std::erase_if(layout, [&](const Factor& factor) { return factor.axis == axis; });
  return layout;
}

// Adds the factors that `into` lacks, `shift` axes further on.
void AxisTrace::Merge(const Layout& from, int shift, Layout& into) const {
  for (Factor factor : from) {
    factor.axis += shift;
    if (std::ranges::count(into, factor) == 0) into.push_back(factor);
  }
}

// Whether the present node may combine the elements along this axis. If it may only with the
// padding hidden, that is noted.
bool AxisTrace::CanCombine(int value, int axis) {
  if (!CanCount(value, axis)) return false;
  if (Mentions(ShapeOf(value)[axis])) needs_length_.back() = true;
  return true;
}

// Whether the real elements keep their places on this axis.
bool AxisTrace::CanCount(int value, int axis) const {
  const Dim& size = ShapeOf(value)[axis];
  return !Mentions(size) || (use_ == AxisUse::kLength && size == size_);
}

AxisTrace::MaybeLayout AxisTrace::Trace(const Node& node) {
  constexpr int kNoAxis = -1;
  const std::string& type = node.op.type;
  const int output = node.outputs[0];
  const size_t rank = ShapeOf(output).size();
  const auto mentions = [&](int value) { return Mentions(ShapeOf(value)); };
  if (std::ranges::none_of(node.inputs, mentions) && !SymbolsOf(node.op.attrs).contains(symbol_))
    return Layout();

  if (type == "dim") {
    needs_length_.back() = true;
    const bool is_line = LineOf(node.op.attrs.ShapeOf("size")[0], symbol_).has_value();
    return use_ == AxisUse::kLength && is_line ? MaybeLayout(Layout()) : std::nullopt;
  }
  if (type == "iota")
    return CanCount(output, AxisOf(node, rank)) ? MaybeLayout(PlainLayout(ShapeOf(output)))
                                                : std::nullopt;
  if (node.inputs.empty()) return std::nullopt;

  const int first = node.inputs[0];
  if (type == "check") {
    // Padding repeats real values, so it is likely to fail only a check of positions. A failure
    // costs time and no more, since the call is then run unpadded.
    const int condition = node.inputs[1];
    needs_length_.back() = use_ == AxisUse::kLength && follows_from_positions_[condition] &&
                           mentions(condition) && IsPlain(condition);
    return layouts_[first];
  }
  if (type == "identity" || type == "stop_gradient") return layouts_[first];
  if (node.def->instruction() || type == "broadcast") return TraceBroadcast(node);
  if (type == "reshape") return TraceReshape(node);
  if (type == "slice") return TraceSlice(node);
  if (type == "reduce_sum" || type == "reduce_max" || type == "reduce_min")
    return TraceReduction(node);
  if (type == "matmul") return TraceProduct(node);
  if (type == "attention") return TraceAttention(node);

  Layout layout = Without(first, kNoAxis);
  if (type == "transpose") {
    const Ints& order = node.op.attrs.IntList("order");
    for (Factor& factor : layout)
      factor.axis = static_cast<int>(std::ranges::find(order, factor.axis) - order.begin());
    return layout;
  }
  if (type == "unfold" || type == "fold") {
    // Windows span the axes after the batch and the channels.
    const bool is_outside_windows =
        std::ranges::all_of(layout, [](const Factor& factor) { return factor.axis < 2; });
    return is_outside_windows ? MaybeLayout(layout) : std::nullopt;
  }

  if (type != "cumsum" && type != "argsort" && type != "gather" && type != "scatter")
    return std::nullopt;
  const int axis = AxisOf(node, rank);
  if (type == "cumsum") return CanCount(first, axis) ? MaybeLayout(layout) : std::nullopt;
  if (type == "gather") {
    // An index past the end gives 0, so the padding must be 0 too.
    if (!CanCombine(first, axis)) return std::nullopt;
    layout = Without(first, axis);
  } else if (Mentions(ShapeOf(first)[axis]) || Mentions(ShapeOf(output)[axis])) {
    return std::nullopt;
  }
  if (type != "argsort") Merge(Without(node.inputs[1], kNoAxis), 0, layout);
  return layout;
}

// For element-wise ops too, which broadcast their operands.
AxisTrace::MaybeLayout AxisTrace::TraceBroadcast(const Node& node) const {
  const Shape& shape = ShapeOf(node.outputs[0]);
  Layout layout = PlainLayout(shape);
  for (const int value : node.inputs)
    Merge(layouts_[value].value_or(Layout()), RankOf(shape) - RankOf(ShapeOf(value)), layout);
  return layout;
}

// A reshape keeps the number of elements from one position to the next.
AxisTrace::MaybeLayout AxisTrace::TraceReshape(const Node& node) const {
  const Shape &from = ShapeOf(node.inputs[0]), &to = ShapeOf(node.outputs[0]);
  if (Product(from) != Product(to)) return std::nullopt;
  const auto divides = [](const Dim& part, const Dim& whole) {
    return (whole / part).is_valid() && whole / part * part == whole;
  };
  Layout layout;
  for (const Factor& factor : layouts_[node.inputs[0]].value_or(Layout())) {
    const Dim stride = factor.inner * ProductAfter(from, factor.axis);
    for (int axis = 0; axis < RankOf(to); ++axis) {
      const Dim after = ProductAfter(to, axis);
      if (divides(after, stride) && divides(stride / after * size_, to[axis]))
        layout.push_back({axis, stride / after});
    }
  }
  return layout;
}

AxisTrace::MaybeLayout AxisTrace::TraceSlice(const Node& node) {
  const int input = node.inputs[0];
  const int axis = AxisOf(node, ShapeOf(input).size());
  const Shape& range = node.op.attrs.ShapeOf("range");
  const Dim &start = range[0], &count = range[1], &whole = ShapeOf(input)[axis];
  const int64_t step = node.op.attrs.Int("step");
  const bool is_whole = start == 0 && count == whole && step == 1;
  if (is_whole || (!Mentions(whole) && !Mentions(range))) return layouts_[input];
  if (use_ == AxisUse::kRows || !start.is_constant() || step < 1) return std::nullopt;
  Layout layout = Without(input, axis);
  if (whole == size_ && count.is_constant()) {  // Such as the first token.
    least_ = std::max(least_, start.value() + (count.value() - 1) * step + 1);
    return layout;
  }
  if (!whole.is_constant() || count != size_ || step != 1) return std::nullopt;
  // Such as the start of a table of positions.
  most_ = std::min(most_, whole.value() - start.value());
  layout.push_back({axis});
  return layout;
}

AxisTrace::MaybeLayout AxisTrace::TraceReduction(const Node& node) {
  const int input = node.inputs[0];
  Ints axes = node.op.attrs.IntList("axes");
  for (int64_t& axis : axes) {
    axis = ResolveAxis(axis, ShapeOf(input).size()).value_or(0);
    if (!CanCombine(input, static_cast<int>(axis))) return std::nullopt;
  }
  Layout layout;
  for (Factor factor : layouts_[input].value_or(Layout())) {
    if (std::ranges::count(axes, factor.axis) > 0) continue;
    const auto earlier = std::ranges::count_if(axes, [&](int64_t at) { return at < factor.axis; });
    if (!node.op.attrs.Flag("keep_dims")) factor.axis -= static_cast<int>(earlier);
    layout.push_back(factor);
  }
  return layout;
}

AxisTrace::MaybeLayout AxisTrace::TraceProduct(const Node& node) {
  const int rank = RankOf(ShapeOf(node.outputs[0]));
  Layout layout;
  for (const bool is_left : {true, false}) {
    const int value = node.inputs[is_left ? 0 : 1];
    const int own_rank = RankOf(ShapeOf(value));
    const bool is_turned = node.op.attrs.Flag(is_left ? "transpose_a" : "transpose_b");
    const int summed = own_rank - (is_left != is_turned ? 1 : 2);
    if (!CanCombine(value, summed)) return std::nullopt;
    Layout kept = Without(value, summed);
    for (Factor& factor : kept) {
      if (factor.axis >= own_rank - 2) factor.axis = own_rank - (is_left ? 2 : 1);
    }
    Merge(kept, rank - own_rank, layout);
  }
  return layout;
}

// The operands are the queries, the keys, the values and perhaps a mask.
AxisTrace::MaybeLayout AxisTrace::TraceAttention(const Node& node) {
  constexpr size_t kOperandsWithMask = 4;
  const int query = node.inputs[0], key = node.inputs[1], value = node.inputs[2];
  const int rank = RankOf(ShapeOf(query));
  const int positions = rank - 2, features = rank - 1;
  if (node.inputs.size() > kOperandsWithMask || Mentions(ShapeOf(query)[features]) ||
      Mentions(ShapeOf(value)[features]) || !CanCombine(key, positions) ||
      (node.op.attrs.Flag("causal") && !CanCount(query, positions))) {
    return std::nullopt;
  }
  Layout layout = Without(query, features);
  Merge(Without(key, positions), 0, layout);
  Merge(Without(value, positions), 0, layout);
  if (node.inputs.size() == kOperandsWithMask) {
    const int mask_rank = RankOf(ShapeOf(node.inputs[3]));
    Merge(Without(node.inputs[3], mask_rank - 1), rank - mask_rank, layout);
  }
  return layout;
}

// A scan along the length is proven if a turn knows nothing of the length but its own position. It
// then only has to skip the padding.
bool AxisTrace::TraceLoopAlongLength(const Node& node) {
  const LoopForm loop(node.op.type, node.op.attrs);
  const auto mentions = [&](const VarDesc& var) { return Mentions(var.type.shape); };
  if (loop.is_while || !CanCount(node.inputs[loop.first_sequence()], 0) ||
      SymbolsOf(node.op.attrs).contains(symbol_) || std::ranges::any_of(loop.body.vars, mentions)) {
    return false;
  }
  needs_length_.back() = true;
  return true;
}

// A loop whose turns do not depend on the symbol is proven if one turn is.
bool AxisTrace::TraceLoop(const Node& node) {
  if (!std::ranges::all_of(node.inputs, [&](int value) { return IsPlain(value); })) return false;
  if (Mentions(PositionsOf(node.op.type, node.op.attrs, graph_.TypesOf(node.inputs))))
    return TraceLoopAlongLength(node);
  const Block& block = node.op.attrs.BlockOf("body");
  const absl::StatusOr<Graph> body = Graph::FromBlock(block, graph_.registry);
  if (!body.ok()) return false;
  const absl::StatusOr<LoweredGraph> lowered = LoweredGraph::Of(*body);
  if (!lowered.ok()) return false;
  // Nothing hides the padding inside a body, so its positions must be as independent as rows.
  const AxisTrace turn(lowered->graph, symbol_, AxisUse::kRows);
  return std::ranges::all_of(block.outputs, [&](const std::string& name) {
    return turn.IsPlain(lowered->values[body->Find(name)]);
  });
}

}  // namespace scull
