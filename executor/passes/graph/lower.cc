// The pass Lower copies the graph through a Rewriter, which decomposes each op that the device has
// no fast kernel for.
#include "scull/executor/passes/passes.h"
#include "scull/framework/ir/rewriter.h"

namespace scull {

absl::StatusOr<Computation> Lower(const Computation& source, const Device* device, bool has_ranks) {
  const auto decomposes = [device, has_ranks](const Graph& graph, const Node& node) {
    if (node.op.type == "all_reduce") return !has_ranks;
    if (device == nullptr) return true;
    const std::optional<KernelCall> call = kernels::CallFor(graph, node);
    return !call || !device->Supports(*call);
  };
  Rewriter rewriter(source.graph, {.decomposes = decomposes});
  for (const Node& node : source.graph.nodes) rewriter.Copy(node);
  SCULL_ASSIGN_OR_RETURN(Rewritten lowered, rewriter.Finish(source.fetches));
  return Computation{std::move(lowered.graph), std::move(lowered.values), has_ranks};
}

}  // namespace scull
