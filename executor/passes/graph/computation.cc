// Defines the methods of Computation, which the passes in this folder work on.
#include <algorithm>

#include "scull/executor/passes/passes.h"

namespace scull {

std::vector<bool> Computation::LiveNodes() const {
  std::vector<bool> roots(graph.nodes.size());
  for (const int id : fetches) {
    if (graph.values[id].producer >= 0) roots[graph.values[id].producer] = true;
  }
  for (const Value& value : graph.values) {
    if (value.writer >= 0) roots[value.writer] = true;
  }
  // What a rank needs may depend on its rows, but all must make the same calls.
  // A decomposition that records a body leaves its ops behind, and those read values that no run
  // has.
  std::vector<bool> can_run(roots.size());
  const auto exists = [&](int id) {
    const Value& value = graph.values[id];
    return value.kind != VarKind::kValue || (value.producer >= 0 && can_run[value.producer]);
  };
  for (size_t i = 0; needs_all_reduces && i < roots.size(); ++i) {
    can_run[i] = std::ranges::all_of(graph.nodes[i].inputs, exists);
    roots[i] = roots[i] || (can_run[i] && graph.nodes[i].op.type == "all_reduce");
  }
  return graph.Needed(std::move(roots));
}

std::string ToString(const Computation& computation) {
  std::string text;
  for (const OpDesc& op : computation.graph.ToBlock(computation.LiveNodes()).ops) {
    for (const std::string& name : op.outputs) {
      text += Text(name, " ", computation.graph.values[computation.graph.Find(name)].type, " ");
    }
    text += Text("= ", op.type);
    for (const std::string& name : op.inputs) text += Text(" ", name);
    for (const auto& [name, value] : op.attrs.values()) text += Text(" ", name, "=", value);
    text += '\n';
  }
  return text;
}

}  // namespace scull
