// Translates the parts of the executor's specs into the structs and numbers of scull_chip.h. Each
// KernelDef that a chip can run has a `spell` function, which uses this to fill in its ScullCall.
#pragma once

#include "scull/executor/chip/scull_chip.h"
#include "scull/executor/cpu/kernels/support/specs.h"

namespace scull {

// A ScullCall while it is filled in. A method that meets what the interface cannot express, or
// what needs a feature that the chip lacks, sets `fault`, and the chip is then not asked.
struct ChipCall {
  // Returns `size`. The interface has no empty operands.
  int64_t Size(int64_t size);
  ScullExtent Of(const Extent& extent);
  ScullWindow Of(const WindowAxis& axis);
  int32_t Of(DType dtype);
  int32_t Of(Scalar op);
  int32_t Of(MapInstruction::Kind kind);
  int32_t Of(Activation activation);
  void SetFusion(const Fusion& fusion);
  void SetMixed(const Mixed& mixed);
  // Makes it a call on ScullRows, and gives those for the caller to complete.
  ScullRows& SetRows(int64_t rows, int64_t width, float epsilon = 0);

  ScullCall call;
  uint64_t features = 0;  // The chip's.
  const char* fault = nullptr;
};

}  // namespace scull
