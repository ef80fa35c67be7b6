// The ops that JoinInt8 makes. No stored program holds them.
#pragma once

#include <optional>

#include "scull/executor/passes/flow/whole_ops.h"

namespace scull {

// Of (x, filter, filter scales, bias, optional addend), as Int8ConvSpec describes. Besides those of
// a convolution, it has the attributes "low" and "high", and the levels "x", "addend" and "y".
inline constexpr char kInt8Conv[] = "scull.int8_conv";
// Of levels, with the attributes of max_pool.
inline constexpr char kInt8MaxPool[] = "scull.int8_max_pool";

// `ops` with those two.
OpRegistry WithInt8Ops(OpRegistry ops);

void SetLevels(Attrs& attrs, const std::string& operand, const Levels& levels);
Levels LevelsOf(const Attrs& attrs, const std::string& operand);

// The part of AsWholeOp for them.
std::optional<WholeOp> AsInt8Op(const Graph& graph, const Node& node);

}  // namespace scull
