// The pass FoldConstants runs small steps on constants during the compilation, with the same CPU
// kernels that a run would use.
#include <algorithm>

#include "scull/executor/passes/passes.h"
#include "scull/executor/plan/map_assembler.h"

namespace scull {
namespace {

// In elements. A plan keeps its constants for life, so a larger value is better computed in each
// run, where it can be fused with its readers.
constexpr int64_t kLargestFolded = 4096;

bool CanFold(const Flow& flow, const Step& step) {
  const auto is_constant = [&](int id) { return flow.buffers[id].kind == Buffer::Kind::kConstant; };
  const auto is_small = [&](int id) {
    return flow.buffers[id].kind == Buffer::Kind::kTemporary &&
           flow.buffers[id].size() <= kLargestFolded;
  };
  return !step.outputs.empty() && !step.kernel().is_collective && step.control == nullptr &&
         std::ranges::all_of(step.BuffersRead(), is_constant) &&
         std::ranges::all_of(step.outputs, is_small);
}

absl::Status Fold(Flow& flow, const Step& step, const Device& cpu) {
  SCULL_ASSIGN_OR_RETURN(const KernelCall call, CallOf(step));
  SCULL_ASSIGN_OR_RETURN(const BoundKernel kernel, cpu.Bind(call, 1));
  SCULL_ASSIGN_OR_RETURN(const auto scratch, cpu.Allocate(kernel.scratch_bytes));
  const void* inputs[kMaxMapInputs] = {};
  void* outputs[kMaxMapOutputs] = {};
  for (size_t i = 0; i < step.inputs.size(); ++i) {
    if (step.inputs[i].buffer == View::kIndex) continue;
    const Tensor& constant = flow.buffers[step.inputs[i].buffer].constant;
    inputs[i] = constant.bytes() + step.inputs[i].offset * SizeOf(constant.dtype());
  }
  for (size_t i = 0; i < step.outputs.size(); ++i) {
    Buffer& buffer = flow.buffers[step.outputs[i]];
    buffer.kind = Buffer::Kind::kConstant;
    SCULL_ASSIGN_OR_RETURN(buffer.constant, Tensor::Allocate(buffer.dtype, buffer.dims));
    outputs[i] = buffer.constant.mutable_bytes();
  }
  return cpu.Launch(kernel, inputs, outputs, {scratch.get()});
}

// Assembles the map again, so that scalars folded since become immediates.
Step WithImmediates(const Flow& flow, const Step& step) {
  MapAssembler map(flow, step.map.dims);
  const std::vector<int> values = map.Inline(step);
  for (size_t i = 0; i < values.size(); ++i) map.Store(values[i], step.outputs[i]);
  return map.Finish(step.name);
}

}  // namespace

absl::Status FoldConstants(Flow& flow) {
  const Device cpu;
  std::vector<Step> rest;
  for (Step& step : flow.steps) {
    if (CanFold(flow, step)) {
      SCULL_RETURN_IF_ERROR(Fold(flow, step, cpu));
    } else {
      rest.push_back(step.is_map() ? WithImmediates(flow, step) : std::move(step));
    }
  }
  flow.steps = std::move(rest);
  return {};
}

}  // namespace scull
