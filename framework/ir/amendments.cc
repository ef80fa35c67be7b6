#include "scull/framework/ir/amendments.h"

#include "scull/framework/ir/draft.h"

namespace scull {

Builder::Guard Amend(const Builder& builder, Amendment amend) {
  Draft& draft = Draft::Of(builder);
  std::vector<Amendment> all = draft.amendments;
  all.insert(all.begin(), std::move(amend));
  return Override(draft, draft.amendments, std::move(all));
}

}  // namespace scull
