#include <cstdlib>

#include "scull/tests/executor/gpu/cuda/double/machine.h"
#include "scull/tests/executor/gpu/on_gpu.h"

namespace scull {

const std::string kGpu = "cuda";

// This program is linked with the double, so the plug-in finds that under NVIDIA's names.
void Gpu::SetUp() {
  setenv("SCULL_CACHE_DIR", SCULL_TEST_CACHES "/cuda-double", 1);
  cuda_double::TheMachine() = {};
}

void Gpu::TearDown() { EXPECT_EQ(cuda_double::TheMachine().live_handles, 0); }

}  // namespace scull
