// These two passes change how kernels read their operands, before any weights are packed.
// ReadBeforeCasts spares them the widening of what is stored as bfloat16, and ChoosePairs has
// products multiply in bfloat16.
#include "scull/executor/passes/passes.h"

namespace scull {

int WidenedBy(const Flow& flow, const Step& step) {
  const std::vector<MapInstruction>& instructions = step.map.instructions;
  const bool widens = step.is_map() && instructions.size() == 2 &&
                      instructions[0].kind == MapInstruction::Kind::kLoad &&
                      IsHalf(instructions[0].dtype) && instructions[1].op == Scalar::kCast &&
                      instructions[1].dtype == DType::kFloat32;
  return widens && !flow.WritesState(step) && flow.IsWhole(step.inputs[0]) ? step.inputs[0].buffer
                                                                           : -1;
}

void ReadBeforeCasts(Flow& flow, const Device& device) {
  std::vector<int> source_of(flow.buffers.size(), -1);
  for (Step& step : flow.steps) {
    if (const int source = WidenedBy(flow, step);
        source >= 0 && flow.buffers[source].dtype == DType::kBFloat16)
      source_of[step.outputs[0]] = source;
    const MixedOperands& operands = step.kernel().mixed;
    for (int i = 0; i < std::ssize(step.inputs); ++i) {
      int& buffer = step.inputs[i].buffer;
      if (!operands.inputs.Has(i) || buffer == View::kIndex || source_of[buffer] < 0) continue;
      KernelCall call = step.call;
      operands.in(call.spec).narrow_inputs |= 1 << i;
      if (!device.Supports(call)) continue;
      step.call = call;
      buffer = source_of[buffer];
    }
  }
}

void ChoosePairs(Flow& flow, const Device& device) {
  // With less reuse than this, rounding the operands takes longer than the faster product saves.
  // A chip that multiplies in float32 must widen its operands first, which costs as much.
  const double least_flops_per_byte = device.chip() != nullptr ? 2 : 6;
  const std::vector<bool> derivable = DerivableBuffers(flow);
  for (Step& step : flow.steps) {
    const MixedOperands& operands = step.kernel().mixed;
    if (operands.factors.empty() || derivable[step.outputs[0]]) continue;
    const Cost cost = CostOf(flow, step);
    // Weights that are packed once are then only half as much to read.
    const bool has_fixed_weights = step.has_fusion() && derivable[step.inputs[1].buffer];
    if (cost.is_tiny() || (cost.flops < least_flops_per_byte * cost.bytes && !has_fixed_weights))
      continue;
    KernelCall call = step.call;
    operands.in(call.spec).pairs = true;
    if (device.Supports(call)) step.call = call;
  }
}

}  // namespace scull
