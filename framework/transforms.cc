#include "scull/framework/transforms.h"

#include <algorithm>
#include <set>

#include "scull/framework/draft.h"

namespace scull {
namespace {

// `block` with whatever of `source`'s other contents still refers to its variables.
absl::StatusOr<Program> WithBlock(const Program& source, Block block) {
  std::set<std::string> names;
  for (const VarDesc& var : block.vars) names.insert(var.name);
  const auto gone = [&](const std::string& name) { return !names.contains(name); };
  for (VarDesc& var : block.vars) {
    if (gone(var.average)) var.average.clear();
  }
  const ProgramDesc& old = source.desc();
  ProgramDesc desc{std::move(block), gone(old.loss) ? "" : old.loss, old.gradients, old.signatures,
                   old.metadata};
  std::erase_if(desc.gradients, [&](const GradientDesc& pair) {
    return gone(pair.parameter) || gone(pair.gradient);
  });
  for (Signature& signature : desc.signatures) {
    std::erase_if(signature.outputs, [&](const auto& output) { return gone(output.second); });
  }
  std::erase_if(desc.signatures,
                [](const Signature& signature) { return signature.outputs.empty(); });
  return Verify(std::move(desc), source.registry());
}

// An input is also needed if it alone gives a symbol that the kept part uses its value.
void KeepSymbolSources(const Graph& graph, const std::vector<bool>& nodes,
                       std::set<std::string>& kept) {
  std::set<std::string> wanted, given;
  for (size_t i = 0; i < nodes.size(); ++i) {
    if (nodes[i]) wanted.merge(SymbolsOf(graph.nodes[i].op.attrs));
  }
  const auto keep = [&](const Value& input) {
    kept.insert(input.name);
    for (const Dim& dim : input.type.shape) {
      given.insert(dim.symbol());
      wanted.merge(dim.Symbols());
    }
  };
  for (const Value& value : graph.values) {
    if (value.kind == VarKind::kInput && kept.contains(value.name)) keep(value);
  }
  const auto missing = [&](const Dim& dim) {
    return wanted.contains(dim.symbol()) && !given.contains(dim.symbol());
  };
  for (size_t before = 0; before != kept.size();) {
    before = kept.size();
    for (const Value& value : graph.values) {
      if (value.kind == VarKind::kInput && std::ranges::any_of(value.type.shape, missing))
        keep(value);
    }
  }
}

}  // namespace

absl::StatusOr<Program> CloneForTest(const Program& program) {
  const auto draft = std::make_shared<Draft>(program.registry());
  std::map<std::string, Var> vars;
  for (VarDesc var : program.vars()) {
    draft->graph.reserved_names.insert(var.name);
    var.average.clear();
    if (var.kind != VarKind::kValue) vars[var.name] = draft->Declare(var);
  }
  for (const VarDesc& var : program.vars()) {
    if (!var.average.empty()) vars[var.name] = draft->VarOf(draft->graph.Find(var.average));
  }
  for (const OpDesc& op : program.ops()) {
    const OpDef& def = *program.registry().Find(op.type);
    Vars inputs;
    for (const std::string& name : op.inputs) inputs.push_back(vars[name]);
    if (op.role != Role::kForward || op.train_only || def.writes_state() ||
        !std::ranges::all_of(inputs, &Var::ok)) {
      continue;
    }
    Vars outputs;
    if (def.test_form()) {
      Types types;
      for (const std::string& name : op.outputs) types.push_back(program.FindVar(name)->type);
      for (const Var& result : draft->Expand(def.test_form(), op, inputs, types)) {
        const OpDesc rename{"identity", op.name, op.scope, {}, {op.outputs[outputs.size()]}};
        outputs.push_back(draft->Add(rename, {result})[0]);
      }
    } else {
      outputs = draft->Add(op, inputs);
    }
    SCULL_RETURN_IF_ERROR(draft->status);
    for (size_t i = 0; i < outputs.size(); ++i) vars[op.outputs[i]] = outputs[i];
  }
  return WithBlock(program, draft->graph.ToBlock());
}

absl::StatusOr<Program> Prune(const Program& program, const std::vector<std::string>& targets) {
  SCULL_ASSIGN_OR_RETURN(const Graph graph,
                         Graph::FromBlock(program.desc().block, program.registry()));
  std::vector<bool> roots(graph.nodes.size());
  for (const std::string& name : targets) {
    SCULL_ASSIGN_OR_RETURN(const int id, graph.Lookup(name));
    const int node = std::max(graph.values[id].producer, graph.values[id].writer);
    if (node >= 0) roots[node] = true;
  }
  const std::vector<bool> nodes = graph.Needed(roots);
  Block block = graph.ToBlock(nodes);

  std::set<std::string> kept(targets.begin(), targets.end());
  for (const OpDesc& op : block.ops) {
    kept.insert(op.inputs.begin(), op.inputs.end());
    kept.insert(op.outputs.begin(), op.outputs.end());
  }
  KeepSymbolSources(graph, nodes, kept);
  std::erase_if(block.vars, [&](const VarDesc& var) { return !kept.contains(var.name); });
  return WithBlock(program, std::move(block));
}

}  // namespace scull
