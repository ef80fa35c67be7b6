#include "scull/operators/nn/running_statistic.h"

#include <utility>

#include "scull/framework/ir/draft.h"

namespace scull {

Var ContinuedStatistic(const Var& state) {
  Draft& draft = Draft::Of(state.builder());
  const int id = draft.IdOf(state);
  if (id < 0 || draft.graph.values[id].writer < 0) return state;
  int& writer = draft.graph.values[id].writer;
  const std::vector<int>& operands = draft.graph.nodes[writer].inputs;
  if (operands.size() != 1) return state;  // A write by condition or by row cannot be continued.
  draft.optional_nodes.push_back(std::exchange(writer, -1));
  return draft.VarOf(operands[0]);
}

}  // namespace scull
