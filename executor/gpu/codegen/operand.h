// An Operand names memory while a call is being planned: an offset into an input, an output or the
// scratch. Only at a launch does it become a place on the device.
#pragma once

#include <cstdint>

#include "scull/executor/chip/scull_chip.h"

namespace scull::opencl {

struct Operand {
  enum class Kind : uint8_t { kInput, kOutput, kScratch };

  Kind kind = Kind::kScratch;
  int number = 0;
  int64_t offset = 0;  // In bytes; may be negative.

  Operand PlusBytes(int64_t bytes) const { return {kind, number, offset + bytes}; }

  ScullPlace In(const ScullOperands& operands) const {
    ScullPlace place = operands.scratch;
    if (kind == Kind::kInput) place = operands.inputs[number];
    if (kind == Kind::kOutput) place = operands.outputs[number];
    return {place.memory, place.offset + offset};
  }
};

inline Operand Input(int number) { return {Operand::Kind::kInput, number}; }
inline Operand Output(int number = 0) { return {Operand::Kind::kOutput, number}; }

}  // namespace scull::opencl
