#include "scull/framework/var.h"

#include "scull/framework/builder.h"
#include "scull/framework/ir/draft.h"

namespace scull {
namespace {

const VarDesc& Poison() {
  static const VarDesc poison;
  return poison;
}

}  // namespace

const std::string& Var::name() const { return (ok() ? draft_->graph.values[id_] : Poison()).name; }
const Type& Var::type() const { return (ok() ? draft_->graph.values[id_] : Poison()).type; }

Dim Var::dim(int64_t axis) const {
  const absl::StatusOr<int> index = ResolveAxis(axis, shape().size());
  if (index.ok()) return shape()[*index];
  builder().Fail(WithContext(index.status(), Text("'", name(), "', which is ", type())));
  return 1;
}

Builder Var::builder() const {
  if (draft_ != nullptr) return Builder(draft_);
  Builder failed{OpRegistry()};
  failed.Fail("an operand is an absent Var");
  return failed;
}

Arg::Arg(const Var& var, std::source_location caller) : Var(var) {
  holds_blame_ = draft_ != nullptr && !draft_->caller.has_value();
  if (holds_blame_) draft_->caller = caller;
}

Arg::~Arg() {
  if (holds_blame_) draft_->caller.reset();
}

}  // namespace scull
