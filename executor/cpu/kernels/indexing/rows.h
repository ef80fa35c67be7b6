// Copying whole rows of bytes. Neither needs scratch.
#pragma once

#include <cstdint>

#include "scull/executor/cpu/kernels/support/parallel.h"
#include "scull/executor/plan/kernel_specs.h"

namespace scull::cpu {

void PutRows(const PutRowsSpec& spec, const void* list, const int64_t* rows, void* table,
             const Workspace& work);
void Concat(const ConcatSpec& spec, const void* const* parts, void* whole, const Workspace& work);

}  // namespace scull::cpu
