// VNNI is the x86 instruction that multiplies and adds bytes. Highway's oldest supported release
// has no target for it, so the int8 tiles ask here whether they may use it.
#pragma once

#include <cstdint>

namespace scull::cpu {

// `vector_bits` is 256 or 512, and the CPU must have vectors of that size.
bool UsesVnni(int64_t vector_bits);

// False makes the kernels do without, in the whole process. No kernel may be running.
void AllowVnni(bool allowed);

}  // namespace scull::cpu
