// An AxisTrace follows one symbol, such as the batch size or a text's length, through a program in
// primitives. It proves what happens if the inputs are made larger along that symbol.
//
// Call the positions that were there before real, and the added ones padding. A value is *proven*
// if its real positions hold what they would without the padding, whatever the padding holds. Its
// layout says where those positions are, since a reshape may merge the symbol's axis with others.
// The proof is cautious: an op that no rule covers is not proven, nor is anything that reads it.
#pragma once

#include <limits>
#include <optional>
#include <string>
#include <vector>

#include "scull/framework/ir/graph.h"

namespace scull {

// A graph with each op replaced by its decomposition. Attention and loops stay whole.
struct LoweredGraph {
  static absl::StatusOr<LoweredGraph> Of(const Graph& source);

  Graph graph;
  // For each value of the source, its index in `graph`.
  std::vector<int> values;
  // The source's node i became the nodes from first_nodes[i] up to first_nodes[i + 1].
  std::vector<size_t> first_nodes;
};

enum class AxisUse : uint8_t {
  // No op may combine positions, or tell them apart. Each row then follows from its own inputs
  // alone, so rows may be added, removed and reordered.
  kRows,
  // Ops may count positions, since padding comes last. They may also combine them, if the padding
  // can be hidden from them. The proof holds once the nodes that NeedsLength names do that.
  kLength,
};

class AxisTrace {
 public:
  // The symbol must stand alone wherever it occurs in an input's shape.
  AxisTrace(const Graph& graph, std::string symbol, AxisUse use);

  bool IsProven(int value) const { return layouts_[value].has_value(); }
  // Whether it is proven, and each axis that depends on the symbol is just the symbol.
  bool IsPlain(int value) const;
  // Whether this node must be told the real length; see masked_length.h.
  bool NeedsLength(size_t node) const { return needs_length_[node]; }
  // The proof holds for real and padded sizes in this range, which slices set.
  int64_t least() const { return least_; }
  int64_t most() const { return most_; }

 private:
  // One occurrence of the symbol in a shape. The place i on that axis is at position
  // i / inner % symbol.
  struct Factor {
    int axis = 0;
    Dim inner = 1;
    friend bool operator==(const Factor&, const Factor&) = default;
  };
  using Layout = std::vector<Factor>;
  using MaybeLayout = std::optional<Layout>;

  const Shape& ShapeOf(int value) const { return graph_.values[value].type.shape; }
  bool Mentions(const Dim& size) const;
  bool Mentions(const Shape& shape) const;
  Layout PlainLayout(const Shape& shape) const;
  bool Explains(const Layout& layout, const Shape& shape) const;
  Layout Without(int value, int axis) const;
  void Merge(const Layout& from, int shift, Layout& into) const;
  bool CanCombine(int value, int axis);
  bool CanCount(int value, int axis) const;

  MaybeLayout Trace(const Node& node);
  MaybeLayout TraceBroadcast(const Node& node) const;
  MaybeLayout TraceReshape(const Node& node) const;
  MaybeLayout TraceSlice(const Node& node);
  MaybeLayout TraceReduction(const Node& node);
  MaybeLayout TraceProduct(const Node& node);
  MaybeLayout TraceAttention(const Node& node);
  bool TraceLoop(const Node& node);
  bool TraceLoopAlongLength(const Node& node);

  const Graph& graph_;
  const std::string symbol_;
  const Dim size_;  // The symbol.
  const AxisUse use_;
  std::vector<MaybeLayout> layouts_;
  std::vector<bool> follows_from_positions_;  // For each value, whether it may.
  std::vector<bool> needs_length_;  // Its last entry is for the node that is being traced.
  int64_t least_ = 1;
  int64_t most_ = std::numeric_limits<int64_t>::max();
};

// A size as `slope * symbol + offset`, which is its value wherever the symbol is 1 or more.
struct Line {
  Dim slope, offset;
};
std::optional<Line> LineOf(const Dim& size, const std::string& symbol);

// The "axis" attribute of a node, counted from the start of a shape of this rank.
int AxisOf(const Node& node, size_t rank);

}  // namespace scull
