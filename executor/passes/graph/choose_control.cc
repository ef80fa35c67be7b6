// Decides which loops and branches run as steps. A step takes a fixed time to compile, and does
// only the work that the run calls for. The decomposition can be fused with the ops around it, can
// run on a chip, and lets all ranks make the same calls whatever their data.
#include <algorithm>

#include "scull/executor/passes/passes.h"
#include "scull/framework/op_def.h"
#include "scull/operators/control/loop_form.h"

namespace scull {
namespace {

// On the CPU, a scan is unrolled if it has no more than this many turns, and ops in all.
constexpr int64_t kMostShortTurns = 8, kMostShortOps = 2048;
// A step runs on the CPU, so with a chip it is worth some seconds of compiling to avoid one.
constexpr int64_t kMostOpsForChip = 200'000;
// A branch computes both sides if they have no more than this many ops together, all of them
// element-wise or views, and no value is larger than this.
constexpr size_t kMostCheapOps = 8;
constexpr int64_t kMostCheapElements = 1024;

std::vector<const Block*> BodiesOf(const OpDesc& op) {
  std::vector<const Block*> bodies;
  for (const auto& [name, attr] : op.attrs.values()) {
    if (attr.kind() == AttrKind::kBlock) bodies.push_back(&op.attrs.BlockOf(name));
  }
  return bodies;
}

Types InputTypesIn(const Block& block, const OpDesc& op) {
  Types types;
  for (const std::string& name : op.inputs)
    types.push_back(std::ranges::find(block.vars, name, &VarDesc::name)->type);
  return types;
}

// How many ops a loop or a branch becomes if it and all within it are decomposed. It is a double,
// because nested loops multiply.
double UnrolledOps(const OpDesc& op, const Types& inputs) {
  double count = 0;
  for (const Block* body : BodiesOf(op)) {
    count += 1;
    for (const OpDesc& inner : body->ops)
      count += IsControl(inner) ? UnrolledOps(inner, InputTypesIn(*body, inner)) : 1;
  }
  if (!IsLoop(op.type)) return count;
  return count * static_cast<double>(PositionsOf(op.type, op.attrs, inputs).value());
}

bool HoldsAllReduce(const OpDesc& op) {
  return op.type == "all_reduce" || std::ranges::any_of(BodiesOf(op), [](const Block* body) {
           return std::ranges::any_of(body->ops, HoldsAllReduce);
         });
}

bool IsCheap(const OpDesc& op, const OpRegistry& registry) {
  constexpr std::string_view kViews[] = {"broadcast", "constant", "dim",           "identity",
                                         "reshape",   "slice",    "stop_gradient", "transpose"};
  return registry.Find(op.type)->instruction() || std::ranges::count(kViews, op.type) > 0;
}

bool HasCheapSides(const OpDesc& branch, const OpRegistry& registry) {
  const auto is_small = [](const VarDesc& var) {
    return var.kind == VarKind::kInput || Product(var.type.shape).value() <= kMostCheapElements;
  };
  const auto is_cheap = [&](const OpDesc& op) { return IsCheap(op, registry); };
  size_t ops = 0;
  for (const Block* side : BodiesOf(branch)) {
    ops += side->ops.size();
    if (!std::ranges::all_of(side->vars, is_small) || !std::ranges::all_of(side->ops, is_cheap))
      return false;
  }
  return ops <= kMostCheapOps;
}

}  // namespace

bool IsControl(const OpDesc& op) { return op.type == "cond" || IsLoop(op.type); }

bool RunsAsStep(const Graph& graph, const Node& node, const Device& device, bool has_ranks) {
  const OpDesc& op = node.op;
  if (!device.RunsBodies()) return false;
  const Types inputs = graph.TypesOf(node.inputs);
  const double ops = UnrolledOps(op, inputs);
  const bool fits = ops <= kMostOpsForChip;
  // CompileBodies refuses, by name, an all-reduce that is left in a step.
  if (has_ranks && HoldsAllReduce(op)) return !fits;
  const bool has_chip = device.chip() != nullptr;
  if (op.type == "cond") return has_chip ? !fits : !HasCheapSides(op, graph.registry);

  const int64_t positions = PositionsOf(op.type, op.attrs, inputs).value();
  const bool is_short = positions <= kMostShortTurns && ops <= kMostShortOps;
  // Unrolled, a while would take the time of its bound and not that of its turns.
  if (op.type == "while") return !(has_chip && is_short);
  return has_chip ? !fits : !is_short;
}

}  // namespace scull
