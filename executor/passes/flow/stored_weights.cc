// These passes keep a frozen matrix in its compact form: 16-bit floats, or blocks of 8 or 4 bits.
// Its expansion would take several times the memory, so that is never kept, neither between runs
// nor from the forward pass to the backward one.
#include "scull/executor/cpu/kernels/language/stored_weights.h"

#include <functional>

#include "scull/executor/cpu/kernels/gemm/matmul.h"
#include "scull/executor/passes/passes.h"

namespace scull {
namespace {

// The positions of a product's inputs, and those that a thin one has after them.
enum Input : uint8_t { kRowsAt, kWeightsAt, kBiasAt, kAddendAt, kScalesAt, kLevelsAt, kInputCount };

// With more rows, a product is limited by arithmetic, and the tiles are faster.
constexpr int64_t kMostThinRows = 16;

// Whether the product is of a few dense rows by the whole transpose of a dense matrix.
bool IsThin(const Flow& flow, const Step& step) {
  if (!step.Is(kernels::kMatmul)) return false;
  const auto& spec = step.call.spec.As<cpu::MatmulSpec>();
  const View& weights = step.inputs[kWeightsAt];
  const bool only_weights_are_narrow = (spec.mixed.narrow_inputs & ~(1 << kWeightsAt)) == 0;
  return spec.dtype == DType::kFloat32 && spec.batch.rank == 0 && spec.m <= kMostThinRows &&
         spec.k > 0 && spec.k % cpu::kWeightBlock == 0 && spec.a_column_stride == 1 &&
         spec.b_row_stride == 1 && spec.b_column_stride == spec.k && only_weights_are_narrow &&
         weights.offset == 0 && weights.size() == flow.buffers[weights.buffer].size();
}

}  // namespace

bool ExpandsWeights(const Flow& flow, const Step& step) {
  constexpr int64_t kLeastElements = 64 << 10;  // A smaller expansion may be kept.
  if (step.Is(kernels::kExpandBlocks)) return !flow.WritesState(step);
  const int source = WidenedBy(flow, step);
  return source >= 0 && flow.buffers[source].kind == Buffer::Kind::kState &&
         !flow.buffers[source].written && flow.buffers[source].size() >= kLeastElements;
}

void ChooseThinProducts(Flow& flow) {
  const std::vector<int> writers = flow.Writers();
  for (Step& step : flow.steps) {
    if (!IsThin(flow, step)) continue;
    const auto product = step.call.spec.As<cpu::MatmulSpec>();
    cpu::ThinProductSpec spec{cpu::WeightForm::kBFloat16, product.m,     product.n, product.k,
                              product.a_row_stride,       product.fusion};
    Views inputs = step.inputs;
    inputs.resize(kInputCount);
    if (!product.mixed.is_narrow_input(kWeightsAt)) {
      const int weights = inputs[kWeightsAt].buffer;
      if (flow.buffers[weights].kind != Buffer::Kind::kTemporary) continue;
      const Step& writer = flow.steps[writers[weights]];
      if (writer.Is(kernels::kExpandBlocks)) {
        const auto& blocks = writer.call.spec.As<cpu::ExpandSpec>();
        spec.form = blocks.form;
        spec.mixed.narrow_inputs = blocks.mixed.is_narrow_input(1) ? 1 << kScalesAt : 0;
        std::copy(writer.inputs.begin() + 1, writer.inputs.end(), inputs.begin() + kScalesAt);
      } else if (const int source = WidenedBy(flow, writer); source >= 0) {
        if (flow.buffers[source].dtype == DType::kFloat16) spec.form = cpu::WeightForm::kFloat16;
      } else {
        continue;
      }
      inputs[kWeightsAt] = writer.inputs[0];
    }
    step.call = {&kernels::kThinProduct, spec};
    step.inputs = std::move(inputs);
  }
}

void RepeatExpansions(Flow& flow) {
  std::vector<Step> expansions, steps;
  std::vector<int> expansion_of(flow.buffers.size(), -1);
  // Adds the step after its own copies of the expansions that it reads. Those may read others, as
  // an expansion of blocks reads that of their scales.
  const std::function<void(Step)> add = [&](Step step) {
    for (View& input : step.inputs) {
      if (input.buffer == View::kIndex || expansion_of[input.buffer] < 0) continue;
      Step own = expansions[expansion_of[input.buffer]];
      input.buffer = own.outputs[0] = flow.Add(Buffer(flow.buffers[input.buffer]));
      add(std::move(own));
    }
    steps.push_back(std::move(step));
  };
  for (Step& step : flow.steps) {
    if (ExpandsWeights(flow, step) &&
        flow.buffers[step.outputs[0]].kind == Buffer::Kind::kTemporary) {
      expansion_of[step.outputs[0]] = static_cast<int>(expansions.size());
      step.is_recomputed = true;
      expansions.push_back(std::move(step));
    } else {
      add(std::move(step));
    }
  }
  flow.steps = std::move(steps);
}

}  // namespace scull
