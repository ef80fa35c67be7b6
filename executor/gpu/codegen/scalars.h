// These functions spell element types and scalar operations in a kernel's source, with the results
// that Scull defines where C leaves them undefined.
#pragma once

#include <cstdint>
#include <stdexcept>
#include <string>

#include "scull/executor/chip/scull_chip.h"

namespace scull::gpu {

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
// A cast to or from bfloat16 needs kBFloat16.
std::string Cast(int32_t to, int32_t from, const std::string& a);

inline constexpr const char* kThreefry = R"(
#define MIX(turn) x += y; y = (y << turn | y >> (32 - turn)) ^ x;
#define ODD_ROUNDS MIX(13) MIX(15) MIX(26) MIX(6)
#define EVEN_ROUNDS MIX(17) MIX(29) MIX(16) MIX(24)
ulong threefry(ulong key, ulong counter) {
  const uint a = key, b = key >> 32, c = a ^ b ^ 0x1BD11BDAu;
  uint x = (uint)counter + a, y = (uint)(counter >> 32) + b;
  ODD_ROUNDS x += b; y += c + 1;
  EVEN_ROUNDS x += c; y += a + 2;
  ODD_ROUNDS x += a; y += b + 3;
  EVEN_ROUNDS x += b; y += c + 4;
  ODD_ROUNDS x += c; y += a + 5;
  return (ulong)y << 32 | x;
}
)";

// A bfloat16 is the top half of a float32, in a ushort. Rounding must not turn a NaN into infinity.
inline constexpr const char* kBFloat16 = R"(
float widened(ushort bits) { return float_with_bits((uint)bits << 16); }
#if __CUDA_ARCH__ >= 800
uint narrowed_pair(float low, float high) {
  uint bits;
  asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(bits) : "f"(high), "f"(low));
  return bits;
}
ushort narrowed(float value) { return narrowed_pair(value, 0); }
#else
ushort narrowed(float value) {
  const uint bits = bits_of(value);
  return value != value ? bits >> 16 | 0x40 : (bits + 0x7FFF + (bits >> 16 & 1)) >> 16;
}
uint narrowed_pair(float low, float high) { return narrowed(low) | (uint)narrowed(high) << 16; }
#endif
)";

}  // namespace scull::gpu
