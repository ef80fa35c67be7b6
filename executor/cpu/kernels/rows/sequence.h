// CumSum takes running sums along an axis, and ArgSort sorts along one. Each line along that axis
// is left to a single worker.
#pragma once

#include "scull/executor/cpu/kernels/support/entry.h"

namespace scull::cpu {

// Inclusive running sums along the middle axis of a dense [outer, length, inner].
struct CumSumSpec {
  DType dtype;
  int64_t outer, length, inner;
};

// The int64 positions that sort the middle axis of a dense [outer, length, inner]. Stable, in both
// directions; NaN counts as the largest value.
struct ArgSortSpec {
  DType dtype;
  bool descending;
  int64_t outer, length, inner;
};

void CumSum(const CumSumSpec& spec, const void* x, void* y, const Workspace& work);
SCULL_KERNEL_ENTRY(CumSum)

size_t ArgSortScratchBytes(const ArgSortSpec& spec, int workers);
void ArgSort(const ArgSortSpec& spec, const void* x, int64_t* positions, const Workspace& work);
SCULL_KERNEL_ENTRY(ArgSort)

}  // namespace scull::cpu
