// These are the algorithms that conv.cc chooses between. Each lives in a file of its own, which
// opens by explaining its method.
#pragma once

#include <optional>

#include "scull/executor/cpu/kernels/conv/conv_bands.h"

namespace scull::cpu::dense {

// The base of each algorithm's class. Its constructor chooses the blocks and lays out the scratch,
// and its `Run(operands, work)` computes. No size of the shape may be zero.
class ConvPlan {
 public:
  size_t ScratchBytes() const { return layout_.Bytes(shape_.workers); }
  // An algorithm that can read a packed filter replaces this.
  std::optional<PackSpec> Packing() const { return std::nullopt; }

 protected:
  explicit ConvPlan(const ConvShape& shape) : shape_(shape) {}

  ConvShape shape_;
  ScratchLayout layout_;
};

// Each of these functions plans the shape afresh, since a kernel keeps nothing between calls.
struct ConvAlgorithm {
  size_t (*scratch_bytes)(const ConvShape& shape);
  std::optional<PackSpec> (*packing)(const ConvShape& shape);
  void (*run)(const ConvShape& shape, const FusedOperands& operands, const Workspace& work);
};

template <typename Plan>
constexpr ConvAlgorithm AlgorithmOf() {
  return {[](const ConvShape& shape) { return Plan(shape).ScratchBytes(); },
          [](const ConvShape& shape) { return Plan(shape).Packing(); },
          [](const ConvShape& shape, const FusedOperands& operands, const Workspace& work) {
            Plan(shape).Run(operands, work);
          }};
}

// conv_windows.cc and conv_scatter.cc: these take any shape.
extern const ConvAlgorithm kWindowConv, kWindowFilterGrad, kScatterInputGrad;
// conv_interleaved.cc: for channels that are too few to fill a vector.
extern const ConvAlgorithm kInterleavedConv, kInterleavedFilterGrad;
// conv_depthwise.cc: for one channel in each group, in all three directions.
extern const ConvAlgorithm kDepthwise;
// conv_winograd.cc: for 3x3 filters of stride 1. kWinogradConv also gives the input's gradient.
extern const ConvAlgorithm kWinogradConv, kWinogradFilterGrad;

// Whether Winograd's algorithm applies, and its transforms cost less than it saves.
bool SuitsWinograd(const ConvShape& shape);
// The spec's layout must be kWinograd.
void PackWinograd(const PackSpec& spec, Reals filter, float* to, const Parallel& parallel);

}  // namespace scull::cpu::dense
