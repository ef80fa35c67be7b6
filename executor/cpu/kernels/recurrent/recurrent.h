// These kernels run an LSTM or a GRU along a sequence, and back again for its gradient.
// operators/nn/recurrent_ops.cc defines what they compute, and the parts of the trace.
//
// A call packs the weight once. Each turn then multiplies the state by it in the tiles of gemm/, a
// few units at a time, and finishes those units' gates while the sums are in the first cache.
//
// Rows do not depend on each other, so a worker usually takes some rows through all the turns and
// never waits. If the weight is too large for a core's cache and the rows are few, each worker
// takes some of the units instead, and all meet after each turn. The bits are the same either way.
#pragma once

#include <cstddef>

#include "scull/executor/cpu/kernels/recurrent/recurrent_spec.h"
#include "scull/executor/cpu/kernels/support/entry.h"

namespace scull::cpu {

// Every operand but `dy` is row-major. `bias`, `real` and `trace` may be null.
size_t RecurrentScratchBytes(const RecurrentSpec& spec, int workers);
void Lstm(const RecurrentSpec& spec, const float* projected, const float* weight,
          const float* first_hidden, const float* first_cell, const float* bias, const bool* real,
          float* last_hidden, float* last_cell, float* y, float* trace, const Workspace& work);
SCULL_KERNEL_ENTRY(Lstm)
void Gru(const RecurrentSpec& spec, const float* projected, const float* weight,
         const float* first_hidden, const float* bias, const bool* real, float* last_hidden,
         float* y, float* trace, const Workspace& work);
SCULL_KERNEL_ENTRY(Gru)

// `dproduct` is the gradient of the hidden state's product with the weight, from which the caller
// gets those of the weight and the bias. In an LSTM it equals `dprojected`.
size_t RecurrentGradScratchBytes(const RecurrentSpec& spec, int workers);
void LstmGrad(const RecurrentSpec& spec, const float* trace, const float* weight,
              const float* dlast_hidden, const float* dlast_cell, const float* dy, const bool* real,
              float* dfirst_hidden, float* dfirst_cell, float* dprojected, const Workspace& work);
SCULL_KERNEL_ENTRY(LstmGrad)
void GruGrad(const RecurrentSpec& spec, const float* trace, const float* weight,
             const float* dlast_hidden, const float* dy, const bool* real, float* dfirst_hidden,
             float* dprojected, float* dproduct, const Workspace& work);
SCULL_KERNEL_ENTRY(GruGrad)

}  // namespace scull::cpu
