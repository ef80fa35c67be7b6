// The pass TurnProducts computes the transpose of a product as the product of the transposes. That
// matters for the gradient of a weight that is read transposed, such as a tied output layer: it is
// then written in the weight's own layout, and the update reads both in sequence.
#include <algorithm>

#include "scull/executor/passes/passes.h"

namespace scull {
namespace {

// The nodes that compute a matrix, if it is a product or a sum of products that nothing else reads.
// Otherwise none.
std::vector<int> ProductsBehind(const Graph& graph, const std::vector<int>& readers, int matrix) {
  const Shape& shape = graph.values[matrix].type.shape;
  std::vector<int> nodes, waiting = {matrix};
  while (!waiting.empty()) {
    const Value& value = graph.values[waiting.back()];
    if (value.producer < 0 || readers[waiting.back()] != 1 || value.type.shape != shape) return {};
    waiting.pop_back();
    const Node& node = graph.nodes[nodes.emplace_back(value.producer)];
    if (node.op.type == "add") {
      waiting.insert(waiting.end(), node.inputs.begin(), node.inputs.end());
    } else if (node.op.type != "matmul") {
      return {};
    }
  }
  return nodes;
}

// Makes a product, or a sum of turned ones, give the transpose of its result.
void Turn(Graph& graph, Node& node) {
  std::ranges::reverse(graph.values[node.outputs[0]].type.shape);
  if (node.op.type != "matmul") return;
  const Attrs& attrs = node.op.attrs;
  node.op.attrs = {{"transpose_a", !attrs.Flag("transpose_b")},
                   {"transpose_b", !attrs.Flag("transpose_a")}};
  std::ranges::reverse(node.inputs);
}

}  // namespace

void TurnProducts(Computation& computation) {
  Graph& graph = computation.graph;
  const std::vector<bool> live = computation.LiveNodes();
  std::vector<int> readers(graph.values.size());
  for (const int id : computation.fetches) ++readers[id];
  for (size_t i = 0; i < live.size(); ++i) {
    for (const int id : graph.nodes[i].inputs) readers[id] += live[i] ? 1 : 0;
  }
  for (size_t i = 0; i < live.size(); ++i) {
    Node& node = graph.nodes[i];
    if (!live[i] || node.op.type != "transpose" || node.op.attrs.IntList("order") != Ints{1, 0})
      continue;
    const std::vector<int> turned = ProductsBehind(graph, readers, node.inputs[0]);
    for (const int index : turned) Turn(graph, graph.nodes[index]);
    if (!turned.empty()) node.op.attrs.Set("order", Ints{0, 1});
  }
}

}  // namespace scull
