// Defines the two ops that JoinInt8 makes and that the kernels in kernel_defs/int8.cc run. They
// exist only during a compilation, so no stored program holds them.
#pragma once

#include "scull/executor/cpu/kernels/int8/int8.h"
#include "scull/framework/op_def.h"
#include "scull/framework/op_registry.h"

namespace scull {

using cpu::Levels;

// A convolution as cpu::Int8ConvSpec describes it. Besides a convolution's attributes, it has "low"
// and "high", and the levels "x", "addend" and "y". Its last input is optional.
inline constexpr char kInt8ConvOp[] = "scull.int8_conv";
namespace int8_conv {
enum Input : uint8_t { kX, kFilter, kFilterScales, kBias, kAddend };
}

// Max pooling of bytes, with the attributes of max_pool.
inline constexpr char kInt8MaxPoolOp[] = "scull.int8_max_pool";

// `ops` with those two added.
OpRegistry WithInt8Ops(OpRegistry ops);

// Store an operand's levels in an op's attributes, and read them back.
void SetLevels(Attrs& attrs, const std::string& operand, const Levels& levels);
Levels LevelsOf(const Attrs& attrs, const std::string& operand);

}  // namespace scull
