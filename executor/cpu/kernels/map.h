// Fused element-wise computations.
#pragma once

#include <cstddef>
#include <cstdint>

#include "scull/executor/cpu/kernels/parallel.h"
#include "scull/executor/kernel_specs.h"

namespace scull::cpu {

// A MapSpec made ready to run. Trivially copyable and free of pointers.
struct MapParams {
  MapSpec spec;
};

MapParams PrepareMap(const MapSpec& spec);
size_t MapScratchBytes(const MapParams& params, int workers);
void Map(const MapParams& params, const void* const* inputs, void* const* outputs,
         const Workspace& work);

}  // namespace scull::cpu
