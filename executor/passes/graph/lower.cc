// The pass Lower copies the graph through a Rewriter, which decomposes each op that the device has
// no fast kernel for.
//
// No kernel computes on 16-bit floats. An op that would is first given float32 operands, and its
// results are rounded back, so that it rounds once however many primitives it is made of.
#include "scull/executor/passes/passes.h"
#include "scull/framework/ir/body.h"
#include "scull/framework/ir/half_ops.h"
#include "scull/framework/ir/rewriter.h"
#include "scull/framework/primitives.h"

namespace scull {
namespace {

void CopyWidened(const Graph& source, const Node& node, Rewriter& rewriter) {
  Builder builder = rewriter.builder();
  const auto in_scope = builder.InScope(node.op.name);
  const auto in_role = builder.InRole(node.op.role);
  rewriter.Copy(node, WidenHalves(rewriter.MappedInputs(node)));
  for (const int id : node.outputs)
    rewriter.Replace(id, Cast(rewriter.Mapped(id), source.values[id].type.dtype));
}

// Leaves whole the ops on 16-bit floats that come out of a decomposition.
absl::StatusOr<Computation> LowerOnce(const Computation& source, const Device* device,
                                      bool has_ranks) {
  std::optional<Builder> builder;  // The rewriter's.
  const auto decomposes = [&](const Graph& graph, const Node& node) {
    if (NeedsWidening(graph, node)) return false;
    if (node.op.type == "all_reduce") return !has_ranks;
    if (device == nullptr) return true;
    // Within a branch that computes both sides, checks must pass on the side that is not chosen.
    if (IsControl(node.op))
      return AreChecksGuarded(*builder) || !RunsAsStep(graph, node, *device, has_ranks);
    const std::optional<KernelCall> call = kernels::CallFor(graph, node);
    return !call || !device->Supports(*call);
  };
  Rewriter rewriter(source.graph, {.decomposes = decomposes});
  builder = rewriter.builder();
  // A graph keeps the ops that an earlier round has decomposed, though nothing reads them.
  const std::vector<bool> needed = source.LiveNodes();
  for (size_t i = 0; i < needed.size(); ++i) {
    if (!needed[i]) continue;
    const Node& node = source.graph.nodes[i];
    if (NeedsWidening(source.graph, node)) {
      CopyWidened(source.graph, node, rewriter);
    } else {
      rewriter.Copy(node);
    }
  }
  SCULL_ASSIGN_OR_RETURN(Rewritten lowered, rewriter.Finish(source.fetches));
  return Computation{std::move(lowered.graph), std::move(lowered.values), has_ranks};
}

const Node* FirstToWiden(const Computation& computation) {
  for (const Node& node : computation.graph.nodes) {
    if (NeedsWidening(computation.graph, node)) return &node;
  }
  return nullptr;
}

}  // namespace

absl::StatusOr<Computation> Lower(const Computation& source, const Device* device, bool has_ranks) {
  constexpr int kMostRounds = 64;  // Each goes one level deeper into the decompositions.
  SCULL_ASSIGN_OR_RETURN(Computation lowered, LowerOnce(source, device, has_ranks));
  for (int round = 1;; ++round) {
    const Node* left = FirstToWiden(lowered);
    if (left == nullptr) return lowered;
    if (round == kMostRounds)
      return InvalidArgument("the decomposition of op '", left->op.type, "' leads back to itself");
    SCULL_ASSIGN_OR_RETURN(lowered, LowerOnce(lowered, device, has_ranks));
  }
}

}  // namespace scull
