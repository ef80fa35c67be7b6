// Recurrent layers over [batch, length, features], with PyTorch's equations and parameters:
// "name.weight_ih_l0", weight_hh_l0, bias_ih_l0 and bias_hh_l0, the same with "_l1" and so on for
// further layers, and each of those with "_reverse".
//
// A state is [batch, units]. In a bidirectional layer the reverse direction's units follow the
// forward one's, in the states as in the sequence. With several layers, a state holds the first
// layer's units, then the second's, and so on.
#pragma once

#include <string>

#include "scull/operators/options.h"

namespace scull {

struct RecurrentOptions {
  SCULL_OPTIONS((int64_t, units, 0, "The size of each direction's state. Required."),
                (bool, bidirectional, false, "Also run from the end to the start."),
                (bool, bias, true, "Whether to add biases."),
                (int64_t, layers, 1, "How many layers to stack. Each reads the one before."),
                (double, dropout, 0, "The rate of dropout on what each layer gives the next."));
};

// All are optional.
struct RecurrentInputs {
  // The first state, by default zeros. Only an LSTM has a cell.
  Var hidden = {};
  Var cell = {};
  // [batch]. Positions from a row's length on are padding: they leave its state alone and give
  // zeros. A length above the input's refuses the run.
  Var lengths = {};
};

struct RecurrentOutputs {
  Var sequence;  // The last layer's hidden state at each position.
  // The last state; `cell` is absent for a GRU.
  Var hidden;
  Var cell;
};

RecurrentOutputs Lstm(const std::string& name, const Arg& x, const RecurrentOptions& options,
                      const RecurrentInputs& inputs = {});
RecurrentOutputs Gru(const std::string& name, const Arg& x, const RecurrentOptions& options,
                     const RecurrentInputs& inputs = {});

}  // namespace scull
