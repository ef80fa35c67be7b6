// Batched matrix products.
#pragma once

#include <cstddef>
#include <cstdint>

#include "scull/executor/cpu/kernels/parallel.h"
#include "scull/executor/kernel_specs.h"

namespace scull::cpu {

size_t MatmulScratchBytes(const MatmulSpec& spec, int workers);
void Matmul(const MatmulSpec& spec, const void* a, const void* b, void* c, const Workspace& work);

}  // namespace scull::cpu
