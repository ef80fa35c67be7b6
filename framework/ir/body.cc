#include "scull/framework/ir/body.h"

#include <algorithm>
#include <set>
#include <unordered_map>

#include "scull/framework/ir/draft.h"
#include "scull/framework/primitives.h"

namespace scull {
namespace {

// The builder makes its own variables wherever they are first asked for, and they belong outside.
bool IsBuiltIn(const Node& node) { return node.op.scope == "scull"; }

// The nodes from `first` on that belong in the body, in order.
std::vector<int> BodyNodes(const Graph& graph, int first, BodyKind kind,
                           const std::vector<int>& arguments, const std::vector<int>& results) {
  std::set<int> inside(arguments.begin(), arguments.end());
  const auto is_inside = [&](int id) { return inside.contains(id); };
  for (int i = first; i < std::ssize(graph.nodes); ++i) {
    const Node& node = graph.nodes[i];
    const bool belongs =
        kind == BodyKind::kLoop ? std::ranges::any_of(node.inputs, is_inside) : !IsBuiltIn(node);
    if (belongs) inside.insert(node.outputs.begin(), node.outputs.end());
  }
  std::set<int> needed(results.begin(), results.end());
  std::vector<int> nodes;
  for (int i = static_cast<int>(graph.nodes.size()) - 1; i >= first; --i) {
    const Node& node = graph.nodes[i];
    if (std::ranges::none_of(node.outputs,
                             [&](int id) { return needed.contains(id) && is_inside(id); }))
      continue;
    needed.insert(node.inputs.begin(), node.inputs.end());
    nodes.push_back(i);
  }
  std::ranges::reverse(nodes);
  return nodes;
}

// Writes `nodes` as a block. Each outer value that they read becomes one more input of it.
RecordedBody Extract(Draft& draft, const std::vector<int>& nodes, const std::vector<int>& arguments,
                     const std::vector<int>& results) {
  RecordedBody body;
  const Graph& graph = draft.graph;
  std::set<int> defined(arguments.begin(), arguments.end());
  const auto declare = [&](int id) {
    body.block.vars.push_back({graph.values[id].name, graph.values[id].type, VarKind::kInput});
  };
  const auto read = [&](int id) {
    if (defined.insert(id).second) {
      declare(id);
      body.captured.push_back(draft.VarOf(id));
    }
    return graph.values[id].name;
  };
  std::ranges::for_each(arguments, declare);
  for (const int index : nodes) {
    const Node& node = graph.nodes[index];
    OpDesc op = node.op;
    op.inputs.clear();
    op.outputs.clear();
    for (const int id : node.inputs) op.inputs.push_back(read(id));
    for (const int id : node.outputs) op.outputs.push_back(graph.values[id].name);
    defined.insert(node.outputs.begin(), node.outputs.end());
    body.block.ops.push_back(std::move(op));
  }
  for (const int id : results) body.block.outputs.push_back(read(id));
  return body;
}

}  // namespace

RecordedBody RecordBody(Builder builder, BodyKind kind, const Types& arguments,
                        const BodyFunction& function) {
  Draft& draft = Draft::Of(builder);
  const int first = static_cast<int>(draft.graph.nodes.size());
  std::vector<int> argument_ids, result_ids;
  for (const Type& type : arguments) {
    // If an argument leaks out of its body, Build reports this name as unknown.
    const std::string name = Text(draft.Scoped("body_argument"), ":", draft.graph.values.size());
    argument_ids.push_back(draft.graph.AddStandIn(name, type));
  }
  std::vector<int> turns = draft.loop_turns;
  if (kind != BodyKind::kBranch) turns.push_back(argument_ids[0]);
  const auto in_loop = Override(draft, draft.loop_turns, turns);
  const auto in_body = Override(draft, draft.is_in_body, true);
  const auto as_given = Override(draft, draft.interceptor, {});
  const auto unamended = Override(draft, draft.amendments, {});
  for (const Var& result : function(draft.VarsOf(argument_ids)))
    result_ids.push_back(draft.IdOf(result));

  for (int i = first; i < std::ssize(draft.graph.nodes); ++i) {
    const Node& node = draft.graph.nodes[i];
    if (IsBuiltIn(node)) continue;
    draft.optional_nodes.push_back(i);
    if (node.def->writes_state()) {
      builder.Fail(Text("a body cannot write the state '", draft.graph.values[node.outputs[0]].name,
                        "'; return the value and assign it outside"));
    }
  }
  if (!draft.status.ok()) return {};
  return Extract(draft, BodyNodes(draft.graph, first, kind, argument_ids, result_ids), argument_ids,
                 result_ids);
}

Vars InlineBody(Builder builder, const Block& block, const Vars& inputs) {
  Draft& draft = Draft::Of(builder);
  std::unordered_map<std::string, Var> vars;
  auto input = inputs.begin();
  for (const VarDesc& var : block.vars) {
    if (var.kind == VarKind::kInput && input != inputs.end()) vars[var.name] = *input++;
  }
  for (const OpDesc& op : block.ops) {
    Vars operands;
    for (const std::string& name : op.inputs) operands.push_back(vars[name]);
    const Vars results = draft.Add(
        {op.type, op.name, op.scope, {}, {}, op.attrs, draft.role, draft.train_only}, operands);
    for (size_t i = 0; i < op.outputs.size(); ++i)
      vars[op.outputs[i]] = results[std::min(i, results.size() - 1)];
  }
  Vars outputs;
  for (const std::string& name : block.outputs) outputs.push_back(vars[name]);
  return outputs;
}

Builder::Guard CheckOnlyIf(const Var& condition) {
  const Builder builder = condition.builder();
  Draft& draft = Draft::Of(builder);
  const Var all =
      draft.checks_only_if < 0 ? condition : condition & draft.VarOf(draft.checks_only_if);
  return Override(draft, draft.checks_only_if, draft.IdOf(all));
}

bool AreChecksGuarded(const Builder& builder) { return Draft::Of(builder).checks_only_if >= 0; }

Types InputTypes(const Block& block) {
  Types types;
  for (const VarDesc& var : block.vars) {
    if (var.kind == VarKind::kInput) types.push_back(var.type);
  }
  return types;
}

Types OutputTypes(const Block& block) {
  Types types;
  for (const std::string& name : block.outputs)
    types.push_back(std::ranges::find(block.vars, name, &VarDesc::name)->type);
  return types;
}

Types TypesOf(const Vars& vars) {
  Types types;
  for (const Var& var : vars) types.push_back(var.type());
  return types;
}

}  // namespace scull
