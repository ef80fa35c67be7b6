// Decides which ops of a graph can run on bytes. Quantisation-aware training, the quantiser and the
// executor all ask here, so that they agree.
#pragma once

#include <optional>
#include <string>

#include "scull/framework/ir/graph.h"

namespace scull {

// The weights' axis of output channels, if the op is a convolution or product of such a kind.
inline std::optional<int> Int8ChannelAxis(const std::string& op_type, const Attrs& attrs,
                                          const Type& x, const Type& weights) {
  if (x.dtype != DType::kFloat32 || weights.dtype != x.dtype || !IsConstant(weights.shape) ||
      Product(weights.shape) == 0)
    return std::nullopt;
  if (op_type == "conv" && weights.shape.size() <= 4) return 0;
  if (op_type != "matmul" || weights.shape.size() != 2 || attrs.Flag("transpose_a"))
    return std::nullopt;
  return attrs.Flag("transpose_b") ? 0 : 1;
}

// Whether the op only moves or picks elements of its first input, so that rounding may come before
// it or after.
inline bool KeepsLevels(const Node& node) {
  const std::string& type = node.op.type;
  return type == "identity" || type == "reshape" || type == "transpose" || type == "slice" ||
         type == "max_pool";
}

// The state whose elements `value` holds, in any arrangement; null if there is none.
inline const Value* StateBehind(const Graph& graph, int value) {
  while (const Node* node = graph.ProducerOf(value)) {
    const std::string& type = node->op.type;
    if (!KeepsLevels(*node) && type != "split" && type != "fake_quant" && type != "stop_gradient")
      break;
    value = node->inputs[0];
  }
  return graph.values[value].kind == VarKind::kState ? &graph.values[value] : nullptr;
}

}  // namespace scull
