// Whether the CPU multiplies and adds bytes in one instruction. Highway's oldest
// supported release has no target for that.
#pragma once

#include <cstdint>

namespace scull::cpu {

// For vectors of 256 or 512 bits, on a CPU that has such vectors.
bool UsesVnni(int64_t vector_bits);

// False makes the kernels do without, in the whole process. No kernel may be running.
void AllowVnni(bool allowed);

}  // namespace scull::cpu
