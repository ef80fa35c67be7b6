#include "scull/executor/passes/flow/whole_ops.h"
#include "scull/executor/passes/passes.h"
#include "scull/framework/ir/draft.h"

namespace scull {

absl::StatusOr<Computation> Lower(const Computation& source, const Device* device, bool has_ranks) {
  const auto draft = std::make_shared<Draft>(source.graph.registry);
  draft->decomposes = [device, has_ranks](const Graph& graph, const Node& node) {
    if (node.op.type == "all_reduce") return !has_ranks;
    const std::optional<WholeOp> whole = device == nullptr ? std::nullopt : AsWholeOp(graph, node);
    return !whole || !device->Supports(whole->call);
  };

  Vars vars(source.graph.values.size());
  for (size_t id = 0; id < vars.size(); ++id) {
    const Value& value = source.graph.values[id];
    draft->graph.reserved_names.insert(value.name);
    if (value.kind != VarKind::kValue) vars[id] = draft->Declare(value);
  }
  for (const Node& node : source.graph.nodes) {
    Vars inputs;
    for (const int id : node.inputs) inputs.push_back(vars[id]);
    const Vars outputs = draft->Add(node.op, inputs);
    for (size_t i = 0; i < outputs.size(); ++i) vars[node.outputs[i]] = outputs[i];
  }
  SCULL_RETURN_IF_ERROR(draft->status);

  std::vector<int> fetches;
  for (const int id : source.fetches) fetches.push_back(draft->IdOf(vars[id]));
  return Computation{std::move(draft->graph), std::move(fetches), has_ranks};
}

}  // namespace scull
