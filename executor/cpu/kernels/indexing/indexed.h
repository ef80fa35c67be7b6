// Gather and scatter. Neither needs scratch.
#pragma once

#include <cstddef>
#include <cstdint>

#include "scull/executor/cpu/kernels/support/parallel.h"
#include "scull/executor/plan/kernel_specs.h"

namespace scull::cpu {

void Gather(const IndexedSpec& spec, const void* table, const int64_t* index, void* list,
            const Workspace& work);
void Scatter(const IndexedSpec& spec, const void* list, const int64_t* index, void* table,
             const Workspace& work);

}  // namespace scull::cpu
