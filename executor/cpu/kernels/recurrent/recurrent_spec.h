// Describes one call of a kernel in recurrent.h.
#pragma once

#include <cstdint>

namespace scull::cpu {

// No size is 0.
struct RecurrentSpec {
  int64_t gates() const { return is_lstm ? 4 : 3; }
  int64_t trace_parts() const { return gates() + 2; }

  int64_t length, batch, units;
  bool is_lstm;
  bool reverse;  // The forward pass goes from the last position to the first.
  // Where each gate lies in the weight, the bias and the projected input. They are listed in
  // PyTorch's order.
  int64_t gate_places[4];
  // The strides of the sequence's gradient along the length and the batch. Its units are adjacent.
  int64_t dy_strides[2];
};

}  // namespace scull::cpu
