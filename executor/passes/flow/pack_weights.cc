// The pass PackWeights lays out, once, the weights that a run does not change. Otherwise a product
// or a convolution packs them again at each call, which takes no lasting memory. The steps are
// served in their order for as long as the budget lasts, since each packed byte saves about the
// same time.
#include <algorithm>

#include "scull/executor/passes/passes.h"

namespace scull {
namespace {

constexpr size_t kDefaultBudgetBytes = size_t{4} << 30;

// What packing adds to the bytes that are kept between runs. Weights that are computed from state,
// such as a filter with batch norm folded in, are kept unless they are packed for their only
// reader.
size_t AddedBytes(const Buffer& weights, size_t readers, size_t packed_bytes) {
  const bool is_replaced = weights.kind == Buffer::Kind::kTemporary && readers == 1;
  return packed_bytes - (is_replaced ? std::min(packed_bytes, weights.bytes()) : 0);
}

}  // namespace

void PackWeights(Flow& flow, const Device& device, std::optional<size_t> budget_bytes) {
  size_t room = budget_bytes.value_or(kDefaultBudgetBytes);
  const std::vector<std::vector<int>> readers = flow.Readers();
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
    const Buffer copy{Buffer::Kind::kTemporary, DType::kFloat32, {packing ? packing->floats : 0}};
    size_t added = copy.bytes();
    if (const int weights = packing ? step.inputs[1].buffer : -1; weights >= 0)
      added = AddedBytes(flow.buffers[weights], readers[weights].size(), copy.bytes());
    if (packing && added <= room) {
      room -= added;
      const int packed = flow.Add(copy);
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
