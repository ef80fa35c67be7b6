// The pass PackWeights lays out, once, the weights that a run does not change. Otherwise a product
// or a convolution packs them again at each call.
#include "scull/executor/passes/passes.h"

namespace scull {

void PackWeights(Flow& flow, const Device& device, std::optional<size_t>) {
  const std::vector<bool> derivable = DerivableBuffers(flow);
  const auto is_derivable = [&](const View& view) {
    return view.buffer == View::kIndex || derivable[view.buffer];
  };
  std::vector<Step> steps;
  for (Step& step : flow.steps) {
    const bool has_fixed_weights =
        step.has_fusion() && is_derivable(step.inputs[1]) && !is_derivable(step.inputs[0]);
    const std::optional<PackSpec> packing =
        has_fixed_weights ? device.Packing(step.call) : std::nullopt;
    if (packing) {
      const int packed = flow.Add({Buffer::Kind::kTemporary, DType::kFloat32, {packing->floats}});
      steps.push_back({.name = step.name,
                       .call = {&kernels::kPack, *packing},
                       .inputs = {step.inputs[1]},
                       .outputs = {packed}});
      step.inputs[1] = View::Dense(packed, {packing->floats}, {0});
      step.fusion().packed = true;
    }
    steps.push_back(std::move(step));
  }
  flow.steps = std::move(steps);
}

}  // namespace scull
