// These loops do the element-wise work of one turn of an LSTM or a GRU, for a block of its rows and
// units. Each pointer is to the first row and unit of the whole turn.
#pragma once

#include "scull/executor/cpu/kernels/gemm/blocking.h"
#include "scull/executor/cpu/kernels/recurrent/recurrent_spec.h"

namespace scull::cpu::dense {

struct ForwardTurn {
  const float* projected;
  const float* hidden_before;
  const bool* real;  // May be null.
  float* cell;       // It is updated in place. Null in a GRU.
  float* hidden;
  float* trace;  // May be null.
};

// `sums` holds the hidden state's product for this block alone. Each of its rows has a strip of
// each gate for the first kStrip units, then those for the next, and so on. `units` starts at a
// multiple of kStrip.
void ForwardGates(const RecurrentSpec& spec, const ForwardTurn& turn, Range rows, Range units,
                  const float* sums, int64_t sums_stride);

struct BackwardTurn {
  const float* trace;
  const float* dy;
  const bool* real;  // May be null.
  // These go from the gradients of the states after the turn to those of the states before it,
  // still without what flows through the weight. A GRU has no `dcell`.
  float* dhidden;
  float* dcell;
  float* dprojected;
  float* dproduct;  // Only a GRU writes it.
};

void BackwardGates(const RecurrentSpec& spec, const BackwardTurn& turn, Range rows, Range units);

}  // namespace scull::cpu::dense
