// The pass BindShapes reads the value of each symbol from the feeds' shapes, and builds the graph
// again with those values, leaving out what the run does not need.
#include <set>

#include "scull/executor/passes/passes.h"

namespace scull {
namespace {

// Gives each symbol its size in the first feed that has it, and checks every feed against that.
absl::StatusOr<SymbolValues> MatchFeeds(const Program& program, const TensorMap& feeds) {
  SymbolValues symbols;
  std::map<std::string, std::string> sources;  // For each symbol, the feed that set it.
  for (const auto& [name, feed] : feeds) {
    const VarDesc* input = program.FindVar(name);
    if (input == nullptr || input->kind != VarKind::kInput) {
      return InvalidArgument("feed '", name, "' ", feed, " is not an input of the program",
                             DidYouMean(name, NamesOf(program.VarsOfKind(VarKind::kInput))));
    }
    for (int i = 0; i < feed.rank() && feed.rank() == std::ssize(input->type.shape); ++i) {
      const std::string symbol = input->type.shape[i].symbol();
      if (!symbol.empty() && symbols.try_emplace(symbol, feed.dims()[i]).second)
        sources[symbol] = name;
    }
  }
  for (const auto& [name, feed] : feeds) {
    const Type& type = program.FindVar(name)->type;
    if (type.dtype == feed.dtype() && Substitute(type.shape, symbols) == ToShape(feed.dims()))
      continue;
    std::string because;
    for (const Dim& dim : type.shape) {
      for (const std::string& symbol : dim.Symbols()) {
        if (!sources.contains(symbol) || sources[symbol] == name) continue;
        because += Text("; ", symbol, " is ", symbols[symbol], " in feed '", sources[symbol], "'");
      }
    }
    return InvalidArgument("feed '", name, "' is ", feed, " but the program expects ", type,
                           because);
  }
  return symbols;
}

}  // namespace

absl::StatusOr<Computation> BindShapes(const Program& program, const TensorMap& feeds,
                                       const std::vector<std::string>& fetches) {
  SCULL_ASSIGN_OR_RETURN(const SymbolValues symbols, MatchFeeds(program, feeds));
  SCULL_ASSIGN_OR_RETURN(Graph graph, Graph::FromBlock(program.desc().block, program.registry()));
  Computation whole{std::move(graph)};
  for (const std::string& name : fetches) {
    const absl::StatusOr<int> id = whole.graph.Lookup(name);
    if (!id.ok()) return WithContext(id.status(), "cannot fetch");
    whole.fetches.push_back(*id);
  }

  Block block = whole.graph.ToBlock(whole.LiveNodes());
  std::set<std::string> used(fetches.begin(), fetches.end());
  std::set<std::string> unbound;  // Symbols that an op needs and that no feed has set.
  for (OpDesc& op : block.ops) {
    used.insert(op.inputs.begin(), op.inputs.end());
    used.insert(op.outputs.begin(), op.outputs.end());
    op.attrs = Substitute(op.attrs, symbols);
    unbound.merge(SymbolsOf(op.attrs));
  }
  for (VarDesc& var : block.vars) {
    if (var.kind != VarKind::kInput) continue;
    bool needed = used.contains(var.name);
    for (const Dim& dim : var.type.shape) needed |= unbound.contains(dim.symbol());
    if (needed && !feeds.contains(var.name)) {
      return InvalidArgument("input '", var.name, "' ", var.type, " is not fed");
    }
    var.type.shape = Substitute(var.type.shape, symbols);
  }
  // Values are inferred again, which checks what could not be checked on symbols.
  std::erase_if(block.vars, [&](const VarDesc& var) {
    return var.kind == VarKind::kValue || !used.contains(var.name);
  });
  SCULL_ASSIGN_OR_RETURN(graph, Graph::FromBlock(block, program.registry()));
  Computation bound{std::move(graph)};
  for (const std::string& name : fetches) bound.fetches.push_back(bound.graph.Find(name));
  return bound;
}

}  // namespace scull
