// Fills the pinned memory from which the GPU fetches a batch.
#pragma once

#include <cstddef>

#include "scull/executor/chip/scull_chip.h"

namespace scull::gpu::cuda {

// `to` must be a multiple of 16. `threads` may be null.
void CopyToPinned(void* to, const void* from, size_t bytes, const ScullThreads* threads);

}  // namespace scull::gpu::cuda
