// Readies this process, and those that it starts, to use OpenCL in a test.
#pragma once

#include <cstdlib>

namespace scull {

inline void UseTestOpenCl() {
  const char* chosen = std::getenv("SCULL_TEST_CACHE_DIR");
  setenv("SCULL_CACHE_DIR", chosen != nullptr ? chosen : SCULL_TEST_CACHES "/scull", 1);
  setenv("POCL_CACHE_DIR", SCULL_TEST_CACHES "/pocl", 1);
  setenv("CUDA_CACHE_PATH", SCULL_TEST_CACHES "/cuda", 1);
  // conda-forge's PoCL would read the settings of that environment's own, newer clang.
  setenv("CLANG_NO_DEFAULT_CONFIG", "1", 1);
  setenv("LSAN_OPTIONS", "detect_leaks=0", 1);  // PoCL and its LLVM leak.
}

}  // namespace scull
