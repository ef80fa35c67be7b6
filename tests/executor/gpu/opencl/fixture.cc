#include "scull/tests/executor/gpu/on_gpu.h"
#include "scull/tests/support/opencl_environment.h"

// PoCL and its compiler leak, which LeakSanitizer would blame on the test.
extern "C" int __lsan_is_turned_off() { return 1; }

namespace scull {

const std::string kGpu = "opencl";

// A test that runs another in a new process may have chosen a folder for its cache.
void Gpu::SetUp() { UseTestOpenCl(); }
void Gpu::TearDown() {}

}  // namespace scull
