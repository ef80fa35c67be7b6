// State that a chip writes stays in the chip's memory. A Scope holds such state as a ResidentValue,
// which the executor implements, and copies it to the host only when it is read.
#pragma once

#include <utility>

#include "scull/framework/tensor.h"

namespace scull {

class ResidentValue {
 public:
  ResidentValue(DType dtype, Ints dims) : dtype_(dtype), dims_(std::move(dims)) {}
  virtual ~ResidentValue() = default;

  DType dtype() const { return dtype_; }
  const Ints& dims() const { return dims_; }
  // A copy in host memory. Thread-safe.
  virtual absl::StatusOr<Tensor> Read() const = 0;

 private:
  DType dtype_;
  Ints dims_;
};

}  // namespace scull
