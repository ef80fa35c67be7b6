// Sums, maxima and minima along an axis.
#pragma once

#include <cstddef>
#include <cstdint>

#include "scull/executor/cpu/kernels/support/entry.h"
#include "scull/executor/cpu/kernels/support/specs.h"

namespace scull::cpu {

// Reduces a dense [outer, length, inner] to [outer, inner]. A length of 0 gives the identity (for
// the maximum of floats, -inf).
struct ReduceSpec {
  Scalar op;  // kAdd, kMax or kMin.
  DType dtype;
  int64_t outer, length, inner;
};

size_t ReduceScratchBytes(const ReduceSpec& spec, int workers);
void Reduce(const ReduceSpec& spec, const void* x, void* y, const Workspace& work);
SCULL_KERNEL_ENTRY(Reduce)

}  // namespace scull::cpu
