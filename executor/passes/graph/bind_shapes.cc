// The pass BindShapes reads the value of each symbol from the feeds' shapes, and builds the graph
// again with those values, leaving out what the run does not need.
#include <ranges>
#include <set>
#include <unordered_set>

#include "scull/executor/passes/passes.h"
#include "scull/framework/op_def.h"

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

using Names = std::unordered_set<std::string_view>;

// The ops that the fetches, the state writes and the all-reduces need, as Computation::LiveNodes
// would find them, without the cost of a graph. `used` gets the names that those ops read or write.
std::vector<OpDesc> NeededOpsOf(const Program& program, Names& used) {
  std::vector<const OpDesc*> needed;
  for (const OpDesc& op : program.ops() | std::views::reverse) {
    const bool is_root =
        op.type == "all_reduce" || program.registry().Find(op.type)->writes_state();
    if (!is_root && std::ranges::none_of(
                        op.outputs, [&](const std::string& name) { return used.contains(name); }))
      continue;
    used.insert(op.inputs.begin(), op.inputs.end());
    if (is_root) used.insert(op.outputs.begin(), op.outputs.end());
    needed.push_back(&op);
  }
  std::vector<OpDesc> ops;
  ops.reserve(needed.size());
  for (const OpDesc* op : needed | std::views::reverse) ops.push_back(*op);
  return ops;
}

}  // namespace

absl::StatusOr<Computation> BindShapes(const Program& program, const TensorMap& feeds,
                                       const std::vector<std::string>& fetches) {
  SCULL_ASSIGN_OR_RETURN(const SymbolValues symbols, MatchFeeds(program, feeds));
  for (const std::string& name : fetches) {
    if (program.FindVar(name) != nullptr) continue;
    SCULL_ASSIGN_OR_RETURN(const Graph whole,
                           Graph::FromBlock(program.desc().block, program.registry()));
    return WithContext(whole.Lookup(name).status(), "cannot fetch");
  }

  Names used(fetches.begin(), fetches.end());
  Block block{.ops = NeededOpsOf(program, used)};
  std::set<std::string> unbound;  // Symbols that an op needs and that no feed has set.
  for (OpDesc& op : block.ops) {
    op.attrs = Substitute(op.attrs, symbols);
    unbound.merge(SymbolsOf(op.attrs));
  }
  // Values are left out and inferred again, which checks what could not be checked on symbols.
  for (const VarDesc& var : program.desc().block.vars) {
    if (var.kind == VarKind::kValue) continue;
    bool needed = used.contains(var.name);
    if (needed) block.vars.emplace_back(var).type.shape = Substitute(var.type.shape, symbols);
    if (var.kind != VarKind::kInput) continue;
    for (const Dim& dim : var.type.shape) needed |= unbound.contains(dim.symbol());
    if (needed && !feeds.contains(var.name))
      return InvalidArgument("input '", var.name, "' ", var.type, " is not fed");
  }
  SCULL_ASSIGN_OR_RETURN(Graph graph, Graph::FromBlock(block, program.registry()));
  Computation bound{std::move(graph)};
  for (const std::string& name : fetches) bound.fetches.push_back(bound.graph.Find(name));
  return bound;
}

}  // namespace scull
