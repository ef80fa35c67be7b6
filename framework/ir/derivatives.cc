#include "scull/framework/ir/derivatives.h"

#include "scull/framework/ir/draft.h"
#include "scull/framework/primitives.h"

namespace scull {

Var DifferentiatedAs(const Var& value, const std::function<Var()>& exact) {
  Builder builder = value.builder();
  Draft& draft = Draft::Of(builder);
  const int first_node = static_cast<int>(draft.graph.nodes.size());
  const auto in_scope = builder.InScope("exact");
  const Var twin = exact();
  if (!draft.status.ok()) return value;
  // A body is stored as a block, which keeps no such note. There the twin is added as a zero.
  if (draft.is_in_body) {
    const Var finite = Where(IsFinite(twin), twin, 0);
    return StopGradient(value) + (finite - StopGradient(finite));
  }
  draft.exact_forms[draft.IdOf(value)] = draft.IdOf(twin);
  for (int i = first_node; i < std::ssize(draft.graph.nodes); ++i)
    draft.optional_nodes.push_back(i);
  return value;
}

}  // namespace scull
