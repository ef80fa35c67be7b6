#include "scull/estimator/memory/process_memory.h"

#include <fstream>
#include <string>

#ifdef __GLIBC__
#include <malloc.h>
#endif

namespace scull {

absl::StatusOr<ProcessMemory> MeasureProcess() {
  constexpr double kKilobyte = 1024;
  ProcessMemory memory;
  std::ifstream status("/proc/self/status");
  for (std::string word; status >> word;) {
    if (word == "VmHWM:") status >> memory.peak;
    if (word == "VmRSS:") status >> memory.resident;
  }
  if (memory.peak == 0 || memory.resident == 0)
    return absl::UnimplementedError("this system does not report a process's memory");
  return ProcessMemory{memory.resident * kKilobyte, memory.peak * kKilobyte};
}

void TrimHeap() {
#ifdef __GLIBC__
  malloc_trim(0);
#endif
}

void ReleaseFreedMemory() {
#ifdef __GLIBC__
  // Unless it is set, the threshold rises to 32 MB, and freed blocks below it stay in the heap.
  constexpr int kSmallestMappedBlock = 256 << 10;
  mallopt(M_MMAP_THRESHOLD, kSmallestMappedBlock);  // NOLINT(concurrency-mt-unsafe)
  malloc_trim(0);
#endif
}

}  // namespace scull
