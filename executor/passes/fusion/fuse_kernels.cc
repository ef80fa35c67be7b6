// The pass FuseKernels lets products and convolutions do the work around them, which saves passes
// over memory. It makes seven sweeps over the steps:
//
//   JoinNormalization   the maps of batch norm's formula become one kNormalize
//   MaskGradient        batch norm's gradient takes over the mask of the ReLU after it
//   JoinNormActivation  batch norm and its gradient take over any other activation and its gradient
//   ScatterOntoSum      a scatter takes over the sum of its table and another
//   ExtendResult        a product takes over the bias, addend, activation or moments of its result
//   JoinSums            products that add up to one sum each take the sum so far as their addend
//   NormalizeOnReading  convolutions take over the kNormalize of their input
//
// It runs before FuseMaps, while each map still computes one instruction. A step that takes over a
// later one moves to that one's place, where the operands of both exist.
#include "scull/executor/passes/fusion/sweeps.h"
#include "scull/executor/passes/passes.h"

namespace scull {

void FuseKernels(Flow& flow, const Device& device) {
  fusing::FlowEditor editor(flow, device);
  editor.Sweep(fusing::JoinNormalization);
  editor.Sweep(fusing::MaskGradient);
  editor.Sweep(fusing::JoinNormActivation);
  editor.Sweep(fusing::ScatterOntoSum);
  editor.Sweep(fusing::ExtendResult);
  editor.Sweep(fusing::JoinSums);
  editor.Sweep(fusing::NormalizeOnReading);
  editor.Finish();
}

}  // namespace scull
