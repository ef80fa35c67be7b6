#include "scull/executor/state_binding.h"

namespace scull {

absl::StatusOr<std::byte*> StateBinding::Bind(const External& state) {
  if (state.written && writable_ == nullptr) {
    return InvalidArgument("the program writes state '", state.name, "', but the scope is const");
  }
  const auto found = scope_.entries_.find(state.name);
  const Tensor* value = found == scope_.entries_.end() ? nullptr : &found->second.value;
  if (value != nullptr && value->dtype() == state.dtype && value->dims() == state.dims) {
    // No step writes through the pointer of a state that is not `written`.
    if (!state.written) return const_cast<std::byte*>(value->bytes());
    return changed_.emplace_back(const_cast<Scope::Entry*>(&found->second))->value.mutable_bytes();
  }
  if (!state.read) {
    SCULL_ASSIGN_OR_RETURN(Tensor fresh, Tensor::Allocate(state.dtype, state.dims));
    return created_.emplace_back(state.name, std::move(fresh)).second.mutable_bytes();
  }
  if (value == nullptr) {
    return absl::FailedPreconditionError(
        Text("state '", state.name, "' ", state.dtype, state.dims,
             " is not in the scope; run the startup program or restore a checkpoint first"));
  }
  return absl::FailedPreconditionError(Text("state '", state.name, "' is ", *value,
                                            " in the scope but the program expects ", state.dtype,
                                            state.dims));
}

void StateBinding::Commit() {
  for (Scope::Entry* entry : changed_) entry->version = Scope::NextVersion();
  for (const auto& [name, value] : created_) writable_->Set(name, value);
}

void StateBinding::Invalidate(const absl::Status& cause) {
  writable_->status_ = absl::DataLossError(
      Text("the scope is invalid until it is restored, because a run failed while writing it: ",
           cause.message()));
}

}  // namespace scull
