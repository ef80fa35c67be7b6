// Running sums and sorting along an axis.
#pragma once

#include <cstddef>
#include <cstdint>

#include "scull/executor/cpu/kernels/support/parallel.h"
#include "scull/executor/plan/kernel_specs.h"

namespace scull::cpu {

void CumSum(const CumSumSpec& spec, const void* x, void* y, const Workspace& work);

size_t ArgSortScratchBytes(const ArgSortSpec& spec, int workers);
void ArgSort(const ArgSortSpec& spec, const void* x, int64_t* positions, const Workspace& work);

}  // namespace scull::cpu
