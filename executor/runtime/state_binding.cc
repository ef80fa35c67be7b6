#include "scull/executor/runtime/state_binding.h"

#include <mutex>
#include <optional>

#include "scull/executor/chip/chip.h"
#include "scull/framework/support/resident_value.h"

namespace scull {
namespace {

// Holds a state's value in a chip's memory. A Scope keeps one in place of a Tensor after a run has
// written the state on the chip.
class ChipValue final : public ResidentValue {
 public:
  ChipValue(DType dtype, Ints dims, const Chip& chip, ChipMemory memory)
      : ResidentValue(dtype, std::move(dims)), chip_(chip), memory_(std::move(memory)) {}

  const Chip& chip() const { return chip_; }
  const ChipMemory& memory() const { return memory_; }

  // The first call after each write copies the value from the chip, and later ones reuse that copy.
  absl::StatusOr<Tensor> Read() const override {
    const std::lock_guard lock(mutex_);
    if (!copy_) {
      SCULL_ASSIGN_OR_RETURN(Tensor copy, Tensor::Allocate(dtype(), dims()));
      SCULL_RETURN_IF_ERROR(chip_.Read(copy.mutable_bytes(), {memory_.get()}, copy.byte_size()));
      copy_ = std::move(copy);
    }
    return *copy_;
  }

  // Must be called before a run writes to the memory.
  void ForgetCopy() { copy_.reset(); }

 private:
  const Chip& chip_;
  const ChipMemory memory_;
  mutable std::mutex mutex_;
  mutable std::optional<Tensor> copy_;
};

}  // namespace

absl::StatusOr<void*> StateBinding::Bind(const External& state) {
  if (state.written && writable_ == nullptr) {
    return InvalidArgument("the program writes state '", state.name, "', but the scope is const");
  }
  if (state.takes_constant()) {
    created_.emplace_back(state.name, Scope::Entry{state.constant});
    return nullptr;  // No step reads or writes it.
  }
  const auto bind = state.on_chip ? &StateBinding::BindOnChip : &StateBinding::BindOnCpu;
  const auto found = scope_.entries_.find(state.name);
  if (found == scope_.entries_.end()) {
    if (!state.read) return (this->*bind)(state, nullptr);
    return absl::FailedPreconditionError(
        Text("state '", state.name, "' ", state.dtype, state.dims,
             " is not in the scope; run the startup program or restore a checkpoint first"));
  }
  // Only the entry of a state that is `written` is changed.
  auto& entry = const_cast<Scope::Entry&>(found->second);
  const DType dtype = entry.resident ? entry.resident->dtype() : entry.value.dtype();
  const Ints& dims = entry.resident ? entry.resident->dims() : entry.value.dims();
  if (dtype == state.dtype && dims == state.dims) return (this->*bind)(state, &entry);
  if (!state.read) return (this->*bind)(state, nullptr);
  return absl::FailedPreconditionError(Text("state '", state.name, "' is ", dtype, dims,
                                            " in the scope but the program expects ", state.dtype,
                                            state.dims));
}

absl::StatusOr<void*> StateBinding::BindOnCpu(const External& state, Scope::Entry* entry) {
  if (entry != nullptr && entry->resident == nullptr) {
    if (!state.written) return const_cast<std::byte*>(entry->value.bytes());
    return changed_.emplace_back(entry)->value.mutable_bytes();
  }
  SCULL_ASSIGN_OR_RETURN(Tensor value,
                         state.read ? entry->Read() : Tensor::Allocate(state.dtype, state.dims));
  if (!state.written) return const_cast<std::byte*>(cpu_copies_.emplace_back(value).bytes());
  return created_.emplace_back(state.name, Scope::Entry{std::move(value)})
      .second.value.mutable_bytes();
}

absl::StatusOr<void*> StateBinding::BindOnChip(const External& state, Scope::Entry* entry) {
  auto* resident = entry == nullptr ? nullptr : static_cast<ChipValue*>(entry->resident.get());
  if (resident != nullptr && &resident->chip() == chip_) {
    if (!state.written) return resident->memory().get();
    if (entry->resident.use_count() == 1) {  // No copy of the scope shares it.
      resident->ForgetCopy();
      changed_.push_back(entry);
      return resident->memory().get();
    }
  }
  const auto make = [&]() -> absl::StatusOr<ChipMemory> {
    if (!state.read) return chip_->Allocate(state.bytes());
    SCULL_ASSIGN_OR_RETURN(const Tensor value, entry->Read());
    absl::StatusOr<ChipMemory> uploaded = chip_->Upload(value);
    value.Evict();
    return uploaded;
  };
  const absl::StatusOr<ChipMemory> memory =
      state.written ? make() : state.kept_on_chip->Get(entry->version, make);
  if (!memory.ok()) return WithContext(memory.status(), Text("state '", state.name, "'"));
  if (state.written) {
    created_.emplace_back(state.name, Scope::Entry{.resident = std::make_shared<ChipValue>(
                                                       state.dtype, state.dims, *chip_, *memory)});
  }
  return chip_copies_.emplace_back(*memory).get();
}

void StateBinding::Commit() {
  for (auto& [name, entry] : created_) {
    Scope::Entry& stored = writable_->entries_[name];
    stored = std::move(entry);
    changed_.push_back(&stored);
  }
  for (Scope::Entry* entry : changed_) entry->version = Scope::NextVersion();
}

void StateBinding::Invalidate(const absl::Status& cause) {
  writable_->status_ = absl::DataLossError(
      Text("the scope is invalid until it is restored, because a run failed while writing it: ",
           cause.message()));
}

}  // namespace scull
