// Rewrites a quantised model's weights, before an export, into the form that runtimes multiply
// exactly.
#pragma once

#include "scull/framework/program.h"
#include "scull/framework/tensor.h"

namespace scull::exporting {

// Adds 128 to the int8 weights that are only ever dequantised, and to their zero points, which
// makes them uint8 and leaves their meaning as it is.
//
// On an x86 CPU without VNNI, ONNX Runtime multiplies unsigned by signed bytes with an instruction
// that saturates at 16 bits. Its kernel for two unsigned operands is exact everywhere.
absl::Status MakeWeightsUnsigned(ProgramDesc& program, TensorMap& weights);

}  // namespace scull::exporting
