#include "scull/framework/ir/derivatives.h"

#include "scull/framework/ir/draft.h"

namespace scull {

Var DifferentiatedAs(const Var& value, const std::function<Var()>& exact) {
  Builder builder = value.builder();
  Draft& draft = Draft::Of(builder);
  const int first_node = static_cast<int>(draft.graph.nodes.size());
  const auto in_scope = builder.InScope("exact");
  const Var twin = exact();
  if (!draft.status.ok()) return value;
  draft.exact_forms[draft.IdOf(value)] = draft.IdOf(twin);
  for (int i = first_node; i < std::ssize(draft.graph.nodes); ++i)
    draft.optional_nodes.push_back(i);
  return value;
}

}  // namespace scull
