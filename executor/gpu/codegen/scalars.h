// These functions spell element types and scalar operations in OpenCL C, with the results that
// Scull defines where that language leaves them undefined.
#pragma once

#include <cstdint>
#include <stdexcept>
#include <string>

#include "scull/executor/chip/scull_chip.h"

namespace scull::opencl {

// Thrown, with the reason, for a call that the device is not to run.
struct Declined : std::runtime_error {
  using runtime_error::runtime_error;
};

int64_t SizeOf(int32_t dtype);
const char* TypeName(int32_t dtype);
inline bool IsFloat(int32_t dtype) { return dtype == SCULL_FLOAT32 || dtype == SCULL_FLOAT64; }
// The unsigned type of the same size, for code that only moves elements.
int32_t BitsOf(int32_t dtype);

// Gives an expression. Its operands are the names of values of `dtype`. SCULL_HASH and
// SCULL_UNIFORM need kThreefry.
std::string Compute(int32_t op, int32_t dtype, const std::string& a, const std::string& b = "",
                    const std::string& c = "");
std::string Cast(int32_t to, int32_t from, const std::string& a);

inline constexpr const char* kThreefry = R"(
uint2 mix4(uint2 x, uint4 turns) {
  x.x += x.y; x.y = rotate(x.y, turns.s0) ^ x.x;
  x.x += x.y; x.y = rotate(x.y, turns.s1) ^ x.x;
  x.x += x.y; x.y = rotate(x.y, turns.s2) ^ x.x;
  x.x += x.y; x.y = rotate(x.y, turns.s3) ^ x.x;
  return x;
}
ulong threefry(ulong key, ulong counter) {
  const uint4 odd = (uint4)(13, 15, 26, 6), even = (uint4)(17, 29, 16, 24);
  const uint a = key, b = key >> 32, c = a ^ b ^ 0x1BD11BDAu;
  uint2 x = (uint2)((uint)counter + a, (uint)(counter >> 32) + b);
  x = mix4(x, odd) + (uint2)(b, c + 1);
  x = mix4(x, even) + (uint2)(c, a + 2);
  x = mix4(x, odd) + (uint2)(a, b + 3);
  x = mix4(x, even) + (uint2)(b, c + 4);
  x = mix4(x, odd) + (uint2)(c, a + 5);
  return (ulong)x.y << 32 | x.x;
}
)";

}  // namespace scull::opencl
