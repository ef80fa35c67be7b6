#include "scull/framework/ir/rewriter.h"

#include "scull/framework/ir/draft.h"

namespace scull {

Rewriter::Rewriter(const Graph& source, RewriterOptions options)
    : Editor(Graph(options.ops.value_or(source.registry))) {
  draft().decomposes = std::move(options.decomposes);
  draft().graph.reserved_names.reserve(source.values.size());
  draft().graph.value_ids.reserve(source.values.size());
  draft().graph.op_names.reserve(source.nodes.size());
  for (const Value& value : source.values) {
    draft().graph.reserved_names.insert(value.name);
    mapped_.push_back(value.kind == VarKind::kValue ? Var() : Declare(value));
  }
}

Vars Rewriter::MappedInputs(const Node& source_node) const {
  Vars inputs;
  for (const int id : source_node.inputs) inputs.push_back(mapped_[id]);
  return inputs;
}

void Rewriter::Copy(const Node& source_node, const Vars& inputs) {
  const Vars outputs = Add(source_node.op, inputs);
  for (size_t i = 0; i < outputs.size(); ++i) Replace(source_node.outputs[i], outputs[i]);
}

absl::StatusOr<Rewritten> Rewriter::Finish(const std::vector<int>& source_values) {
  std::vector<int> values;
  for (const int id : source_values) values.push_back(IdOf(mapped_[id]));
  SCULL_RETURN_IF_ERROR(draft().status);
  return Rewritten{std::move(draft().graph), std::move(values)};
}

}  // namespace scull
