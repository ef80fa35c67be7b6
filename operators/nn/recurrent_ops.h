// The ops "lstm" and "gru", which run one direction of one recurrent layer. Models use the layers
// in recurrent.h; this header is for code that imports, exports or inspects programs.
//
// The input's product with its weights is not part of these ops, since it needs no loop. It stays
// an ordinary product, which quantisation, adapters and mixed precision treat as any other.
#pragma once

#include <string>

#include "scull/framework/types/attrs.h"
#include "scull/framework/var.h"

namespace scull {

// Whether an op of this type is "lstm" or "gru".
bool IsRecurrence(const std::string& op_type);

// An op's inputs. There are four gates in an LSTM and three in a GRU.
struct RecurrenceOperands {
  // Sorts out the inputs of an op of this type.
  static RecurrenceOperands Of(const std::string& op_type, const Vars& inputs);
  // The op's inputs: those of the members that are present, in order.
  Vars List() const;

  Var projected;  // [length, batch, gates * units]: the input's share of each gate.
  Var weight;     // [gates * units, units]: multiplies the hidden state.
  Vars states;    // Each is [batch, units]: the first hidden state and, in an LSTM, the first cell.
  Var bias;       // Optional, [gates * units]: is added to the hidden state's product.
  Var real;       // Optional, bool [length, batch, 1]: a row keeps its states where this is false.
};

// The ops give the last states, then the hidden state after each position as [length, batch,
// units], and then what their gradient needs from each position. They have two attributes:
//
//   reverse     whether to go from the last position to the first
//   onnx_order  whether the gates are in ONNX's order, and not in PyTorch's
//
// This builds the op's results, without the last one, as a single Scan.
Vars RecurrenceAsScan(const std::string& op_type, const Vars& inputs, const Attrs& attrs);

}  // namespace scull
