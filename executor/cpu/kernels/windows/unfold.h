// Sliding windows copied out and summed back. Neither needs scratch.
#pragma once

#include <cstddef>
#include <cstdint>

#include "scull/executor/cpu/kernels/support/parallel.h"
#include "scull/executor/plan/kernel_specs.h"

namespace scull::cpu {

void Unfold(const UnfoldSpec& spec, const void* x, void* windows, const Workspace& work);
void Fold(const UnfoldSpec& spec, const void* windows, void* x, const Workspace& work);

}  // namespace scull::cpu
