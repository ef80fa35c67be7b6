// These functions measure what this machine can do at best, so that timings can be given as a share
// of it.
#pragma once

#include <string>

#include "scull/framework/status.h"

namespace scull {

// Holds the kernels, and the measurements below, to the instruction set of that name, such as
// "avx2"; "best" is the machine's best. Returns the name of the one in use. No kernel may be
// running.
absl::StatusOr<std::string> UseInstructionSet(const std::string& name);

// The float32 multiply-add rate, in GFLOP/s.
double MeasurePeakGflops(int threads);
// Gigabytes read plus written in a second, over an array that is too large for the caches.
double MeasurePeakGbPerSecond(int threads);
// The same for reading alone, as decoding reads a language model's weights.
double MeasureReadGbPerSecond(int threads);

}  // namespace scull
