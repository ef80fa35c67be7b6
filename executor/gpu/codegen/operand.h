// An Operand names memory while a call is being planned: an offset into an input, an output or the
// scratch. Only at a launch does it become a place on the device.
#pragma once

#include <cstdint>
#include <numeric>

#include "scull/executor/chip/scull_chip.h"
#include "scull/executor/gpu/codegen/scalars.h"

namespace scull::gpu {

// Vendors' libraries are fastest on operands at a multiple of this many bytes, and some need it.
inline constexpr int64_t kVectorBytes = 16;

struct Operand {
  enum class Kind : uint8_t { kInput, kOutput, kScratch };

  Kind kind = Kind::kScratch;
  int number = 0;
  int64_t offset = 0;      // In bytes; may be negative.
  bool is_narrow = false;  // It holds float32 values as bfloat16.
  bool is_aligned = true;  // Without `offset`, it is sure to lie at a multiple of kVectorBytes.

  // The type in memory of its values of type `dtype`.
  int32_t Stored(int32_t dtype = SCULL_FLOAT32) const { return is_narrow ? SCULL_BFLOAT16 : dtype; }

  Operand PlusBytes(int64_t bytes) const {
    return {kind, number, offset + bytes, is_narrow, is_aligned};
  }
  Operand Plus(int64_t elements, int32_t dtype = SCULL_FLOAT32) const {
    return PlusBytes(elements * SizeOf(Stored(dtype)));
  }

  // The largest power of two, up to kVectorBytes, that its address is sure to be a multiple of.
  int64_t Alignment(int32_t dtype = SCULL_FLOAT32) const {
    return std::gcd(offset, is_aligned ? kVectorBytes : SizeOf(Stored(dtype)));
  }

  ScullPlace In(const ScullOperands& operands) const {
    ScullPlace place = operands.scratch;
    if (kind == Kind::kInput) place = operands.inputs[number];
    if (kind == Kind::kOutput) place = operands.outputs[number];
    return {place.memory, place.offset + offset};
  }
};

}  // namespace scull::gpu
