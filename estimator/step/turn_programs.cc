#include "scull/estimator/step/turn_programs.h"

#include <algorithm>
#include <set>

#include "scull/framework/ir/graph.h"
#include "scull/framework/transforms.h"

namespace scull {
namespace {

// For each node, whether `values` or the writes that `is_chosen` picks need it.
std::vector<bool> NeededBy(const Graph& graph, const std::vector<std::string>& values,
                           const std::function<bool(const Node&)>& is_chosen) {
  std::vector<bool> roots;
  for (const Node& node : graph.nodes) roots.push_back(node.def->writes_state() && is_chosen(node));
  for (const std::string& name : values) roots[graph.values[graph.Find(name)].producer] = true;
  return graph.Needed(roots);
}

std::set<int> ReadBy(const Graph& graph, const std::vector<bool>& nodes) {
  std::set<int> read;
  for (size_t i = 0; i < nodes.size(); ++i) {
    if (nodes[i]) read.insert(graph.nodes[i].inputs.begin(), graph.nodes[i].inputs.end());
  }
  return read;
}

// The train program without the updates of the optimizers that are `waiting`.
absl::StatusOr<Program> Without(const std::set<std::string>& waiting, const BuiltModel& train,
                                const Graph& graph) {
  const auto waits = [&](const Node& node) { return waiting.contains(OptimizerOf(node.op.scope)); };
  const auto is_due = [&](const Node& node) {
    return node.op.role == Role::kOptimize && !waits(node);
  };
  // A layer's statistics stay as they are if only the waiting optimizers use that layer.
  const std::set<int> read_now = ReadBy(graph, NeededBy(graph, train.fetches, is_due));
  const std::set<int> read_later = ReadBy(graph, NeededBy(graph, {}, waits));
  const auto is_written = [&](const Node& node) {
    if (node.op.role == Role::kOptimize) return is_due(node);
    return read_now.contains(node.outputs[0]) || !read_later.contains(node.outputs[0]);
  };
  std::vector<std::string> fetched = train.fetches;
  for (const auto& [name, var] : train.scalars) fetched.push_back(var);
  for (const auto& [name, var] : train.histograms) fetched.push_back(var);
  std::vector<bool> kept = NeededBy(graph, fetched, is_written);

  // Other values stay, for whoever fetches them. A run makes every all-reduce, so those cannot.
  const auto is_kept = [&](int id) {
    return graph.values[id].producer < 0 || kept[graph.values[id].producer];
  };
  for (size_t i = 0; i < kept.size(); ++i) {
    const Node& node = graph.nodes[i];
    if (!node.def->writes_state() && node.op.type != "all_reduce" &&
        std::ranges::all_of(node.inputs, is_kept)) {
      kept[i] = true;
    }
  }
  return Verify({.block = graph.ToBlock(kept)}, train.main.registry());
}

}  // namespace

absl::StatusOr<TurnPrograms> TurnPrograms::Of(const BuiltModel& train) {
  TurnPrograms turns;
  const std::vector<std::string> optimizers = OptimizersWithTurns(train.main);
  if (optimizers.empty()) {
    turns.programs_ = {train.main};
    return turns;
  }
  SCULL_ASSIGN_OR_RETURN(const Graph graph,
                         Graph::FromBlock(train.main.desc().block, train.main.registry()));
  for (const std::string& optimizer : optimizers) {
    std::set<std::string> waiting(optimizers.begin(), optimizers.end());
    waiting.erase(optimizer);
    SCULL_ASSIGN_OR_RETURN(turns.programs_.emplace_back(), Without(waiting, train, graph));
    turns.flags_.push_back(HasTurnNameOf(optimizer));
  }
  SCULL_ASSIGN_OR_RETURN(turns.chooser_, Prune(train.main, turns.flags_));
  return turns;
}

absl::StatusOr<const Program*> TurnPrograms::Next(const Executor& executor,
                                                  const Scope& scope) const {
  if (flags_.empty()) return &programs_.front();
  SCULL_ASSIGN_OR_RETURN(const std::vector<Tensor> flags,
                         executor.Run(chooser_, {}, flags_, scope));
  for (size_t i = 0; i < flags.size(); ++i) {
    if (flags[i].At(0) != 0) return &programs_[i];
  }
  return InvalidArgument("the state is of a model whose optimizers take other turns");
}

}  // namespace scull
