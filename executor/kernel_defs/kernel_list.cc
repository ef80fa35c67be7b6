#include "scull/executor/kernel_defs/kernel_list.h"

#include <algorithm>

namespace scull::kernels {

OpUse UseOf(const Graph& graph, const Node& node) {
  OpUse op{node.op.type, node.op.attrs};
  for (const Type& type : graph.TypesOf(node.inputs))
    op.inputs.push_back({type.dtype, ToInts(type.shape)});
  for (const Type& type : graph.TypesOf(node.outputs))
    op.outputs.push_back({type.dtype, ToInts(type.shape)});
  return op;
}

std::optional<KernelCall> CallFor(const Graph& graph, const Node& node) {
  for (const KernelDef* kernel : kAll) {
    const bool names_op = kernel->ops[0].empty()
                              ? node.op.type == kernel->name
                              : std::ranges::count(kernel->ops, node.op.type) > 0;
    if (kernel->write == nullptr || !names_op) continue;
    if (kernel->claim == nullptr) return KernelCall{kernel};
    if (std::optional<KernelSpec> spec = kernel->claim(UseOf(graph, node)))
      return KernelCall{kernel, *std::move(spec)};
  }
  return std::nullopt;
}

}  // namespace scull::kernels
