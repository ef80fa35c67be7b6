#include "scull/framework/ir/editor.h"

#include "scull/framework/ir/draft.h"

namespace scull {

Editor::Editor(Graph graph) : Editor(std::make_shared<Draft>(std::move(graph))->builder()) {}

Draft& Editor::draft() const { return Draft::Of(builder_); }
const Graph& Editor::graph() const { return draft().graph; }
int Editor::IdOf(const Var& var) const { return draft().IdOf(var); }
Var Editor::VarOf(int id) const { return draft().VarOf(id); }
const std::string& Editor::scope() const { return draft().scope; }
const std::string& Editor::place() const { return draft().place; }
Role Editor::role() const { return draft().role; }
const std::vector<GradientDesc>& Editor::gradients() const { return draft().gradients; }

Var Editor::Declare(const VarDesc& var) { return draft().Declare(var); }
Vars Editor::Add(OpDesc op, const Vars& inputs) { return draft().Add(std::move(op), inputs); }
Var Editor::StandIn(const std::string& name, const Type& type) {
  return VarOf(draft().graph.AddStandIn(name, type));
}

Vars Editor::Decompose(const Node& node) {
  return draft().Expand(node.def->decomposition(), node.op, draft().VarsOf(node.inputs),
                        graph().TypesOf(node.outputs));
}

Editor::Interceptor Editor::SetInterceptor(Interceptor interceptor) {
  return std::exchange(draft().interceptor, std::move(interceptor));
}

Builder::Guard Editor::SupplyState(StateSource source) {
  return Override(draft(), draft().state_source, std::move(source));
}

void Editor::KeepOnlyIfNeeded(size_t first_node) {
  for (int i = static_cast<int>(first_node); i < std::ssize(graph().nodes); ++i) {
    if (!graph().nodes[i].def->writes_state()) draft().optional_nodes.push_back(i);
  }
}

void Editor::SubstituteFrom(size_t first_node, size_t first_value, const SymbolValues& sizes) {
  Graph& graph = draft().graph;
  for (size_t i = first_node; i < graph.nodes.size(); ++i)
    graph.nodes[i].op.attrs = Substitute(graph.nodes[i].op.attrs, sizes);
  for (size_t i = first_value; i < graph.values.size(); ++i)
    graph.values[i].type.shape = Substitute(graph.values[i].type.shape, sizes);
}

void Editor::FreezeNext(const std::string& name, bool is_statistic) {
  draft().frozen.emplace(draft().Scoped(name), is_statistic);
}

void Editor::SetStatus(const absl::Status& status) { draft().status = status; }

Var WithdrawAssign(const Var& state) {
  const Builder builder = state.builder();
  Draft& draft = Draft::Of(builder);
  const int id = draft.IdOf(state);
  const int writer = id < 0 ? -1 : draft.graph.values[id].writer;
  // A write with more inputs has a condition or a list of rows, so its value is not the next state.
  if (writer < 0 || draft.graph.nodes[writer].inputs.size() != 1) return state;
  draft.graph.values[id].writer = -1;
  draft.optional_nodes.push_back(writer);
  return draft.VarOf(draft.graph.nodes[writer].inputs[0]);
}

bool IsLiteral(const Var& var) {
  const Editor editor(var.builder());
  const Node* producer = var.ok() ? editor.graph().ProducerOf(editor.IdOf(var)) : nullptr;
  return producer != nullptr && producer->op.type == "constant";
}

const Node* ProducerOf(const Var& var, const std::string& type) {
  const Editor editor(var.builder());
  return var.ok() ? editor.graph().ProducerOf(editor.IdOf(var), type) : nullptr;
}

}  // namespace scull
