// The sweeps of FuseKernels. Each looks at the step in one place, and rewrites it and its
// neighbours if they form the sweep's pattern and the device supports the result.
#pragma once

#include "scull/executor/passes/fusion/flow_editor.h"

namespace scull::fusing {

// The positions of the inputs of a step with a Fusion, as in cpu::FusedOperands, and their number.
enum FusedInput : uint8_t {
  kFusedWeights = 1,
  kFusedBias,
  kFusedAddend,
  kFusedMean,
  kFusedScale,
  kFusedShift,
  kFusedInputs
};
// The positions of the inputs of kNormalize. A kNormalizeGrad has its mean and scale there too.
enum NormalizeInput : uint8_t { kNormMean = 1, kNormScale, kNormShift, kNormAddend };

// These are in norm_sweeps.cc.
void JoinNormalization(FlowEditor& editor, int first);
void MaskGradient(FlowEditor& editor, int place);
void JoinNormActivation(FlowEditor& editor, int place);
void NormalizeOnReading(FlowEditor& editor, int place);

// These are in product_sweeps.cc.
void ScatterOntoSum(FlowEditor& editor, int place);
void ExtendResult(FlowEditor& editor, int place);
void JoinSums(FlowEditor& editor, int place);

}  // namespace scull::fusing
