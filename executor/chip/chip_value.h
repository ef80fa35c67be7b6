// Holds a state's value in a chip's memory. A Scope keeps one in place of a Tensor after a run has
// written the state on the chip.
#pragma once

#include <memory>
#include <mutex>
#include <optional>
#include <utility>

#include "scull/executor/chip/chip.h"
#include "scull/framework/support/resident_value.h"

namespace scull {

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

}  // namespace scull
