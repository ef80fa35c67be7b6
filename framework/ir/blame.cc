#include "scull/framework/ir/blame.h"

#include "scull/framework/ir/draft.h"

namespace scull {

Builder::Guard Blame(const Builder& builder, Builder::Caller caller) {
  Draft& draft = Draft::Of(builder);
  return Override(draft, draft.caller, std::optional(draft.caller.value_or(caller)));
}

}  // namespace scull
