// Verify. Graph::FromBlock checks each op; this file checks what concerns the program as a whole.
#include <set>

#include "scull/framework/ir/graph.h"
#include "scull/framework/program.h"

namespace scull {
namespace {

// A run learns a symbol's value from an input that has it alone on an axis.
absl::Status CheckSymbols(const Graph& graph) {
  std::set<std::string> known;
  for (const Value& value : graph.values) {
    if (value.kind != VarKind::kInput) continue;
    for (const Dim& dim : value.type.shape) known.insert(dim.symbol());
  }
  const auto check = [&](const std::set<std::string>& symbols, const std::string& user) {
    for (const std::string& symbol : symbols) {
      if (known.contains(symbol)) continue;
      return InvalidArgument(user, " uses the symbol '", symbol, "', which is no input's size");
    }
    return absl::OkStatus();
  };
  for (const Value& value : graph.values) {
    if (value.kind != VarKind::kInput) continue;
    for (const Dim& dim : value.type.shape) {
      SCULL_RETURN_IF_ERROR(check(dim.Symbols(), Text("input '", value.name, "'")));
    }
  }
  for (const Node& node : graph.nodes)
    SCULL_RETURN_IF_ERROR(check(SymbolsOf(node.op.attrs), Describe(node.op)));
  return {};
}

absl::Status CheckSameType(const Graph& graph, const std::string& state, const std::string& other) {
  SCULL_ASSIGN_OR_RETURN(const int state_id, graph.Lookup(state));
  SCULL_ASSIGN_OR_RETURN(const int other_id, graph.Lookup(other));
  const Value& a = graph.values[state_id];
  const Value& b = graph.values[other_id];
  if (a.kind != VarKind::kState) return InvalidArgument("'", state, "' is not state");
  if (a.type == b.type) return {};
  return InvalidArgument("'", state, "' is ", a.type, " but '", other, "' is ", b.type);
}

absl::Status CheckReferences(const Graph& graph, const ProgramDesc& desc) {
  for (const Value& value : graph.values) {
    if (value.average.empty()) continue;
    SCULL_RETURN_IF_ERROR(WithContext(CheckSameType(graph, value.average, value.name),
                                      Text("the average of '", value.name, "'")));
  }
  if (!desc.loss.empty())
    SCULL_RETURN_IF_ERROR(WithContext(graph.Lookup(desc.loss).status(), "loss"));
  for (const GradientDesc& pair : desc.gradients) {
    SCULL_RETURN_IF_ERROR(
        WithContext(CheckSameType(graph, pair.parameter, pair.gradient), "gradients"));
  }
  std::set<std::string> signatures;
  for (const Signature& signature : desc.signatures) {
    const std::string context = Text("signature '", signature.name, "'");
    if (!signatures.insert(signature.name).second)
      return InvalidArgument(context, " is given twice");
    std::set<std::string> outputs;
    for (const auto& [name, var] : signature.outputs) {
      if (!outputs.insert(name).second)
        return InvalidArgument(context, " has two outputs '", name, "'");
      SCULL_RETURN_IF_ERROR(WithContext(graph.Lookup(var).status(), context));
    }
  }
  return {};
}

}  // namespace

absl::StatusOr<Program> Verify(ProgramDesc desc, const OpRegistry& registry) {
  SCULL_ASSIGN_OR_RETURN(const Graph graph, Graph::FromBlock(desc.block, registry));
  SCULL_RETURN_IF_ERROR(CheckSymbols(graph));
  SCULL_RETURN_IF_ERROR(CheckReferences(graph, desc));
  desc.block = {};  // A large program is then not in memory three times.
  desc.block = graph.ToBlock();
  return Program(std::move(desc), registry);
}

}  // namespace scull
