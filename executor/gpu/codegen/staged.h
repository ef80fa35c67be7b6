// A Staged is an operand of a library's stage. If the library cannot use the operand as it is, it
// gets a dense copy in scratch, which lasts as long as the Staged.
#pragma once

#include "scull/executor/gpu/codegen/plan.h"

namespace scull::gpu {

class Staged {
 public:
  // The library needs an aligned operand, which is narrow if the plan rounds. `fits` says whether
  // it can also use the given strides.
  Staged(Plan& plan, Ints dims, Strided given, bool fits)
      : plan_(plan), dims_(std::move(dims)), given_(std::move(given)) {
    const Operand& start = given_.start;
    if (!fits || start.is_narrow != plan.rounds() || start.Alignment() < kVectorBytes)
      copy_.emplace(plan, Count(dims_), plan.rounds() ? SCULL_BFLOAT16 : SCULL_FLOAT32);
  }

  const Ints& dims() const { return dims_; }
  // What the library is to use.
  Strided used() const { return copy_ ? Strided{*copy_, DenseStrides(dims_)} : given_; }

  // Call the first before the stage for an input, and the second after it for an output.
  void Fill() const {
    if (copy_) AddCopy(plan_, SCULL_FLOAT32, dims_, given_, used());
  }
  void Deliver() const {
    if (copy_) AddCopy(plan_, SCULL_FLOAT32, dims_, used(), given_);
  }

 private:
  Plan& plan_;
  const Ints dims_;
  const Strided given_;
  std::optional<Scratch> copy_;
};

}  // namespace scull::gpu
