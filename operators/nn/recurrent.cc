#include "scull/operators/nn/recurrent.h"

#include "scull/framework/primitives.h"
#include "scull/operators/control_flow.h"
#include "scull/operators/families.h"
#include "scull/operators/nn/activations.h"
#include "scull/operators/nn/layer_parameters.h"
#include "scull/operators/tensor/concatenation.h"
#include "scull/operators/tensor/indexing.h"

namespace scull {
namespace {

struct Cell {
  int64_t gates;
  int states;  // The first is the hidden one.
  // The next state, from the projections of the input and of the hidden state.
  Vars (*next)(const Vars& state, const Var& of_input, const Var& of_hidden);
};

Vars NextOfLstm(const Vars& state, const Var& of_input, const Var& of_hidden) {
  const Vars gates = Split(of_input + of_hidden, {.parts = 4});
  const Var input = Sigmoid(gates[0]), forget = Sigmoid(gates[1]), output = Sigmoid(gates[3]);
  const Var added = input * Tanh(gates[2]);
  const Var cell = forget * state[1] + added;
  return {output * Tanh(cell), cell};
}

Vars NextOfGru(const Vars& state, const Var& of_input, const Var& of_hidden) {
  const Vars x = Split(of_input, {.parts = 3}), h = Split(of_hidden, {.parts = 3});
  const Var reset = Sigmoid(x[0] + h[0]), update = Sigmoid(x[1] + h[1]);
  const Var candidate = Tanh(x[2] + reset * h[2]);
  return {candidate + update * (state[0] - candidate)};
}

constexpr Cell kLstm{4, 2, NextOfLstm};
constexpr Cell kGru{3, 1, NextOfGru};

// `x` is [length, batch, features]. `real`, if given, is [length, batch, 1] and false at padding.
ScanValues RunDirection(const Cell& cell, const Var& x, const Var& real, const Vars& first,
                        const RecurrentOptions& options, bool reverse) {
  const double bound = 1 / std::sqrt(options.units);
  const auto declare = [&](const char* name, const Ints& dims) {
    return x.builder().Parameter(Text(name, reverse ? "_l0_reverse" : "_l0"), dims,
                                 UniformInit({-bound, bound}), x.dtype());
  };
  const int64_t rows = cell.gates * options.units;
  const Var weight_ih = declare("weight_ih", {rows, x.dim(2).value()});
  const Var weight_hh = declare("weight_hh", {rows, options.units});
  const Var bias_ih = options.bias ? declare("bias_ih", {rows}) : Var();
  const Var bias_hh = options.bias ? declare("bias_hh", {rows}) : Var();

  Vars sequences = {Affine(x, weight_ih, bias_ih)};
  if (real) sequences.push_back(real);
  const auto turn = [&](const Vars& state, const Vars& slices) -> ScanValues {
    Vars next = cell.next(state, slices[0], Affine(state[0], weight_hh, bias_hh));
    for (int i = 0; real && i < cell.states; ++i) next[i] = Where(slices[1], next[i], state[i]);
    return {next, {next[0]}};
  };
  return Scan(first, sequences, turn, {.reverse = reverse});
}

Var RealPositions(const Var& x, const Var& lengths) {
  const Builder builder = x.builder();
  CheckOption(builder, lengths.shape() == Shape{x.dim(0)}, "lengths", lengths.shape(),
              ToString(Shape{x.dim(0)}));
  const Var ends = Unsqueeze(CheckedIndex(lengths, x.dim(1) + 1, "length"), 1);
  return Iota(builder, {x.dim(1), 1, 1}, 0) < ends;
}

// Each direction's first state.
std::vector<Vars> FirstStates(const Cell& cell, const Var& x, const RecurrentOptions& options,
                              const RecurrentInputs& inputs) {
  Builder builder = x.builder();
  const int directions = options.bidirectional ? 2 : 1;
  const Type expected{x.dtype(), {x.dim(0), directions * options.units}};
  std::vector<Vars> first(directions);
  for (int i = 0; i < cell.states; ++i) {
    const Var& given = i == 0 ? inputs.hidden : inputs.cell;
    const Var state = given ? given : BroadcastTo(builder.Scalar(0, x.dtype()), expected.shape);
    CheckOption(builder, state.type() == expected, i == 0 ? "the hidden state" : "the cell",
                state.type(), ToString(expected));
    const Vars parts = Split(state, {.parts = directions});
    for (int direction = 0; direction < directions; ++direction) {
      first[direction].push_back(parts[direction]);
    }
  }
  return first;
}

RecurrentOutputs Recur(const Cell& cell, const std::string& name, const Var& x,
                       const RecurrentOptions& options, const RecurrentInputs& inputs) {
  Builder builder = x.builder();
  const auto in_scope = builder.InScope(name);
  constexpr int64_t kMostUnits = 1 << 24;
  CheckOption(builder, options.units > 0 && options.units <= kMostUnits, "units", options.units,
              Text("1 to ", kMostUnits));
  if (inputs.cell && cell.states == 1) builder.Fail("a GRU takes no cell");
  if (!IsSequence(x)) {
    const Var failed = builder.Fail(builder.status());
    return {failed, failed, failed};
  }

  const Var real = inputs.lengths ? RealPositions(x, inputs.lengths) : Var();
  // Also applied to the input, so that a NaN in the padding cannot reach the gradients.
  const auto cleared = [&](const Var& values) { return real ? Where(real, values, 0) : values; };
  const Ints swap_batch_and_length = {1, 0, 2};
  const Var steps = cleared(Transpose(x, swap_batch_and_length));
  const std::vector<Vars> first = FirstStates(cell, x, options, inputs);
  ScanValues run = RunDirection(cell, steps, real, first[0], options, false);
  if (options.bidirectional) {
    const ScanValues back = RunDirection(cell, steps, real, first[1], options, true);
    run.outputs[0] = Concat({run.outputs[0], back.outputs[0]}, {.axis = 2});
    for (int i = 0; i < cell.states; ++i)
      run.carried[i] = Concat({run.carried[i], back.carried[i]});
  }
  return {Transpose(cleared(run.outputs[0]), swap_batch_and_length), run.carried[0],
          cell.states == 2 ? run.carried[1] : Var()};
}

struct Wiring {
  SCULL_OPTIONS((bool, initial_state, false,
                 "The first hidden state, and an LSTM's cell, follow the sequence as inputs."),
                (bool, lengths, false, "The last input is each row's length before its padding."),
                (bool, state_first, false,
                 "Swap the first two outputs, to pass on the last state."));
};
using RecurrentEntryOptions = EntryOptions<RecurrentOptions, Wiring>;

Vars RecurrentEntry(const Cell& cell, const LayerCall& call, const RecurrentEntryOptions& options) {
  const int states = options.entry.initial_state ? cell.states : 0;
  const int count = 1 + states + (options.entry.lengths ? 1 : 0);
  if (!call.HasInputs(count, count)) return {Builder(call.builder).Fail(call.builder.status())};
  const Vars& in = call.inputs;
  const RecurrentOutputs result = Recur(cell, call.name, in[0], options,
                                        {states > 0 ? in[1] : Var(), states > 1 ? in[2] : Var(),
                                         options.entry.lengths ? in.back() : Var()});
  Vars outputs = {result.sequence, result.hidden, result.cell};
  outputs.resize(1 + cell.states);
  if (options.entry.state_first) std::swap(outputs[0], outputs[1]);
  return outputs;
}

}  // namespace

RecurrentOutputs Lstm(const std::string& name, const Arg& x, const RecurrentOptions& options,
                      const RecurrentInputs& inputs) {
  return Recur(kLstm, name, x, options, inputs);
}

RecurrentOutputs Gru(const std::string& name, const Arg& x, const RecurrentOptions& options,
                     const RecurrentInputs& inputs) {
  return Recur(kGru, name, x, options, inputs);
}

void AddRecurrentLayers(Catalogue& catalogue) {
  catalogue.AddLayer<RecurrentEntryOptions>(
      "lstm",
      "An LSTM over [batch, length, features]. Gives the sequence, last state and last cell.",
      std::bind_front(RecurrentEntry, kLstm));
  catalogue.AddLayer<RecurrentEntryOptions>(
      "gru", "A GRU over [batch, length, features]. Gives the sequence and the last state.",
      std::bind_front(RecurrentEntry, kGru));
}

}  // namespace scull
