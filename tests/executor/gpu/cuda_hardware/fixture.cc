// Runs the GPU tests on a real NVIDIA GPU, with no double.
#include "scull/tests/executor/gpu/on_gpu.h"

namespace scull {

const std::string kGpu = "cuda";

void Gpu::SetUp() {}
void Gpu::TearDown() {}

}  // namespace scull
