// The pass ShareConstants spares a startup program the copying of imported weights. The state
// shares the constant's memory, and gets a copy of its own only if a later run writes to it.
#include "scull/executor/passes/passes.h"

namespace scull {
namespace {

// A smaller constant costs less to copy than the state's memory would cost to allocate again.
constexpr size_t kLeastSharedBytes = size_t{64} << 10;

// Whether the step only copies all of a large constant to one output, in the same order.
bool CopiesLargeConstant(const Flow& flow, const Step& step) {
  if (!step.is_map() || step.outputs.size() != 1 || step.map.instructions.size() != 1 ||
      step.map.instructions[0].kind != MapInstruction::Kind::kLoad)
    return false;
  const Buffer& source = flow.buffers[step.inputs[0].buffer];
  // An imported weight is shared whatever its size, since a checkpoint could not refer to a copy.
  const bool is_worth_it =
      source.bytes() >= kLeastSharedBytes || source.constant.keeper() != nullptr;
  return source.kind == Buffer::Kind::kConstant && is_worth_it &&
         source.dtype == flow.buffers[step.outputs[0]].dtype && flow.IsWhole(step.inputs[0]);
}

}  // namespace

void ShareConstants(Flow& flow) {
  const std::vector<std::vector<int>> readers = flow.Readers();
  std::erase_if(flow.steps, [&](const Step& step) {
    // A state's readers mean its earlier value, which the run must then bind.
    if (!CopiesLargeConstant(flow, step) || !flow.WritesState(step) ||
        !readers[step.outputs[0]].empty())
      return false;
    Buffer& state = flow.buffers[step.outputs[0]];
    state.constant =
        flow.buffers[step.inputs[0].buffer].constant.Reshape(state.dims).value_or(Tensor());
    return state.takes_constant();
  });
}

}  // namespace scull
