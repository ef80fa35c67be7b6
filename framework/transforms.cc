#include "scull/framework/transforms.h"

#include <algorithm>
#include <set>

#include "scull/framework/ir/draft.h"

namespace scull {
namespace {

// A program of `block`, with those of the source's loss, gradients and signatures that it still
// has.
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

// A run learns the value of a symbol from the shape of a feed. So if the kept nodes use a symbol
// that no kept input has, an input that has it is kept too, although nothing reads its elements.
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

// What CloneForTest makes of a block.
absl::StatusOr<Block> TestBlock(const Block& block, const OpRegistry& registry);

// Adds the op's test form, with the op's own output names.
absl::StatusOr<Vars> AddForTest(Draft& draft, OpDesc op, const Vars& inputs, const Types& types) {
  for (const auto& [name, attr] : op.attrs.values()) {
    if (attr.kind() != AttrKind::kBlock) continue;
    SCULL_ASSIGN_OR_RETURN(Block body, TestBlock(*attr.as<BlockPointer>(), draft.graph.registry));
    op.attrs.Set(name, std::move(body));
  }
  const OpDef::Rewrite& test_form = draft.graph.registry.Find(op.type)->test_form();
  Vars outputs = test_form ? draft.Expand(test_form, op, inputs, types) : draft.Add(op, inputs);
  for (size_t i = 0; test_form && i < outputs.size(); ++i) {
    outputs[i] = draft.Add({"identity", op.name, op.scope, {}, {op.outputs[i]}}, {outputs[i]})[0];
  }
  SCULL_RETURN_IF_ERROR(draft.status);
  return outputs;
}

absl::StatusOr<Block> TestBlock(const Block& block, const OpRegistry& registry) {
  const auto draft = std::make_shared<Draft>(Graph(registry));
  std::map<std::string, Var> vars;
  std::map<std::string, Type> types;
  for (VarDesc var : block.vars) {
    draft->graph.reserved_names.insert(var.name);
    types[var.name] = var.type;
    var.average.clear();
    if (var.kind != VarKind::kValue) vars[var.name] = draft->Declare(var);
  }
  for (const VarDesc& var : block.vars) {
    if (!var.average.empty()) vars[var.name] = draft->VarOf(draft->graph.Find(var.average));
  }
  for (const OpDesc& op : block.ops) {
    Vars inputs;
    for (const std::string& name : op.inputs) inputs.push_back(vars[name]);
    if (op.role != Role::kForward || op.train_only || registry.Find(op.type)->writes_state() ||
        !std::ranges::all_of(inputs, &Var::ok)) {
      continue;
    }
    Types output_types;
    for (const std::string& name : op.outputs) output_types.push_back(types[name]);
    SCULL_ASSIGN_OR_RETURN(const Vars outputs, AddForTest(*draft, op, inputs, output_types));
    for (size_t i = 0; i < outputs.size(); ++i) vars[op.outputs[i]] = outputs[i];
  }
  Block result = draft->graph.ToBlock();
  result.outputs = block.outputs;
  return result;
}

}  // namespace

absl::StatusOr<Program> CloneForTest(const Program& program) {
  SCULL_ASSIGN_OR_RETURN(Block block, TestBlock(program.desc().block, program.registry()));
  return WithBlock(program, std::move(block));
}

absl::StatusOr<Program> ForwardOnly(const Program& program) {
  SCULL_ASSIGN_OR_RETURN(const Graph graph,
                         Graph::FromBlock(program.desc().block, program.registry()));
  std::vector<bool> keep;
  const auto is_kept = [&](int id) {
    return graph.values[id].producer < 0 || keep[graph.values[id].producer];
  };
  for (const Node& node : graph.nodes) {
    keep.push_back(node.op.role == Role::kForward && !node.def->writes_state() &&
                   std::ranges::all_of(node.inputs, is_kept));
  }
  return WithBlock(program, graph.ToBlock(keep));
}

absl::StatusOr<Program> Prune(const Program& program, const std::vector<std::string>& targets) {
  SCULL_ASSIGN_OR_RETURN(const Graph graph,
                         Graph::FromBlock(program.desc().block, program.registry()));
  std::vector<bool> roots(graph.nodes.size());
  for (const std::string& name : targets) {
    SCULL_ASSIGN_OR_RETURN(const int id, graph.Lookup(name));
    const Value& target = graph.values[id];
    const int node = target.kind == VarKind::kState ? target.writer : target.producer;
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
