// These functions measure the memory that this process takes, as the operating system counts it,
// and keep that close to what it really uses.
#pragma once

#include "scull/framework/status.h"

namespace scull {

inline constexpr double kMegabyte = 1 << 20;

struct ProcessMemory {
  double resident = 0;  // In bytes, now.
  double peak = 0;      // The most that has been resident since the program started.
};

// Unimplemented on a system with no /proc/self/status.
absl::StatusOr<ProcessMemory> MeasureProcess();

// Gives the heap's free pages back to the system, with glibc.
void TrimHeap();

// Does that, and from now on gives back each large block as it is freed, so that the process takes
// little more than it uses. It acts on the whole process, with glibc.
void ReleaseFreedMemory();

}  // namespace scull
