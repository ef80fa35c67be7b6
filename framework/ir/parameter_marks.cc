#include "scull/framework/ir/parameter_marks.h"

#include "scull/framework/ir/draft.h"

namespace scull {

bool IsFrozenParameter(const Var& state) {
  const Builder builder = state.builder();
  const std::map<std::string, bool>& frozen = Draft::Of(builder).frozen;
  const auto found = frozen.find(state.name());
  return found != frozen.end() && !found->second;
}

void SetTrainable(const Var& state, bool trainable) {
  if (!state.ok()) return;
  const Builder builder = state.builder();
  Draft& draft = Draft::Of(builder);
  draft.graph.values[draft.IdOf(state)].trainable = trainable;
  if (trainable) {
    draft.frozen.erase(state.name());
  } else {
    draft.frozen.emplace(state.name(), /*is_statistic=*/false);
  }
}

void MarkAsHead(const Var& state) {
  const Builder builder = state.builder();
  if (state.ok()) Draft::Of(builder).head.insert(state.name());
}

bool IsMarkedAsHead(const Var& state) {
  const Builder builder = state.builder();
  return Draft::Of(builder).head.contains(state.name());
}

void AllowUnmatchedFreezes(const Builder& builder) {
  for (auto& [pattern, has_matched] : Draft::Of(builder).freeze_patterns) has_matched = true;
}

}  // namespace scull
