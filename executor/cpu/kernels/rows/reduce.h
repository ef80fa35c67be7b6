// Reduce takes sums, maxima and minima along an axis. It combines short runs of rows in a tree,
// which keeps float sums accurate. A long axis is cut into chunks, by its shape alone, and a second
// pass reduces their results.
#pragma once

#include "scull/executor/cpu/kernels/support/entry.h"

namespace scull::cpu {

// Reduces a dense [outer, length, inner] to [outer, inner]. A length of 0 gives the identity (for
// the maximum of floats, -inf).
struct ReduceSpec {
  Scalar op;  // kAdd, kMax or kMin.
  DType dtype;
  int64_t outer, length, inner;
  Mixed mixed;  // The input of a float32 sum may be narrow.
};

size_t ReduceScratchBytes(const ReduceSpec& spec, int workers);
void Reduce(const ReduceSpec& spec, const void* x, void* y, const Workspace& work);
SCULL_KERNEL_ENTRY(Reduce)

}  // namespace scull::cpu
