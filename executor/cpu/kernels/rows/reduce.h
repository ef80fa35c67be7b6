// Sums, maxima and minima along an axis.
#pragma once

#include <cstddef>
#include <cstdint>

#include "scull/executor/cpu/kernels/support/parallel.h"
#include "scull/executor/plan/kernel_specs.h"

namespace scull::cpu {

size_t ReduceScratchBytes(const ReduceSpec& spec, int workers);
void Reduce(const ReduceSpec& spec, const void* x, void* y, const Workspace& work);

}  // namespace scull::cpu
