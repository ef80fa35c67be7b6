#include "scull/operators/nn/recurrent.h"

#include "scull/framework/primitives.h"
#include "scull/operators/families.h"
#include "scull/operators/nn/layer_parameters.h"
#include "scull/operators/nn/recurrent_ops.h"
#include "scull/operators/tensor/concatenation.h"
#include "scull/operators/tensor/indexing.h"
#include "scull/operators/tensor/random.h"

namespace scull {
namespace {

struct CellKind {
  const char* op_type;
  int64_t gates;
  int states;  // The first is the hidden one.
};

constexpr CellKind kLstmKind{"lstm", 4, 2};
constexpr CellKind kGruKind{"gru", 3, 1};

// Gives the op's outputs: the last states, and then the sequence. `x` is [length, batch, features].
// `real`, if given, is [length, batch, 1] and false at padding.
Vars RunDirection(const CellKind& cell, const Var& x, const Var& real, const Vars& first,
                  const RecurrentOptions& options, int64_t layer, bool reverse) {
  const double bound = 1 / std::sqrt(options.units);
  const auto declare = [&](const char* name, const Ints& dims) {
    return x.builder().Parameter(Text(name, "_l", layer, reverse ? "_reverse" : ""), dims,
                                 UniformInit({-bound, bound}), x.dtype());
  };
  const int64_t rows = cell.gates * options.units;
  const Var weight_ih = declare("weight_ih", {rows, x.dim(2).value()});
  const Var weight_hh = declare("weight_hh", {rows, options.units});
  const Var bias_ih = options.bias ? declare("bias_ih", {rows}) : Var();
  const Var bias_hh = options.bias ? declare("bias_hh", {rows}) : Var();
  const RecurrenceOperands operands{Affine(x, weight_ih, bias_ih), weight_hh, first, bias_hh, real};
  return x.builder().OpOutputs(cell.op_type, operands.List(), {{"reverse", reverse}});
}

Var UnpaddedSteps(const Var& x, const Var& lengths) {
  const Builder builder = x.builder();
  CheckOption(builder, lengths.shape() == Shape{x.dim(0)}, "lengths", lengths.shape(),
              ToString(Shape{x.dim(0)}));
  const Var ends = Unsqueeze(CheckedIndex(lengths, x.dim(1) + 1, "length"), 1);
  return Iota(builder, {x.dim(1), 1, 1}, 0) < ends;
}

// The first states of each direction of each layer.
std::vector<Vars> FirstStates(const CellKind& cell, const Var& x, const RecurrentOptions& options,
                              const RecurrentInputs& inputs) {
  Builder builder = x.builder();
  const int64_t count = options.layers * (options.bidirectional ? 2 : 1);
  const Type expected{x.dtype(), {x.dim(0), count * options.units}};
  std::vector<Vars> first(count);
  for (int i = 0; i < cell.states; ++i) {
    const Var& given = i == 0 ? inputs.hidden : inputs.cell;
    const Var state = given ? given : BroadcastTo(builder.Scalar(0, x.dtype()), expected.shape);
    CheckOption(builder, state.type() == expected, i == 0 ? "the hidden state" : "the cell",
                state.type(), ToString(expected));
    const Vars parts = Split(state, {.parts = count});
    for (int64_t part = 0; part < count; ++part) first[part].push_back(parts[part]);
  }
  return first;
}

void CheckRecurrentOptions(Builder builder, const RecurrentOptions& options) {
  constexpr int64_t kMostUnits = 1 << 24, kMostLayers = 1024;
  CheckOption(builder, options.units > 0 && options.units <= kMostUnits, "units", options.units,
              Text("1 to ", kMostUnits));
  CheckOption(builder, options.layers > 0 && options.layers <= kMostLayers, "layers",
              options.layers, Text("1 to ", kMostLayers));
  CheckOption(builder, options.dropout >= 0 && options.dropout <= 1, "dropout", options.dropout,
              "0 to 1");
}

Var SideBySide(const Vars& parts, int64_t axis) {
  return parts.size() == 1 ? parts[0] : Concat(parts, {axis});
}

RecurrentOutputs Recur(const CellKind& cell, const std::string& name, const Var& x,
                       const RecurrentOptions& options, const RecurrentInputs& inputs) {
  Builder builder = x.builder();
  const auto in_scope = builder.InScope(name);
  CheckRecurrentOptions(builder, options);
  if (inputs.cell && cell.states == 1) builder.Fail("a GRU takes no cell");
  if (!IsSequence(x)) {
    const Var failed = builder.Fail(builder.status());
    return {failed, failed, failed};
  }
  if (options.dropout > 0 && options.layers == 1)
    builder.Warn(Text("the dropout of '", name, "' does nothing, as it acts only between layers"));

  const Var real = inputs.lengths ? UnpaddedSteps(x, inputs.lengths) : Var();
  // Also applied to the input, so that a NaN in the padding cannot reach the gradients.
  const auto cleared = [&](const Var& values) { return real ? Where(real, values, 0) : values; };
  const auto swapped = [](const Var& values) { return Transpose(values, {1, 0, 2}); };
  const std::vector<Vars> first = FirstStates(cell, x, options, inputs);
  std::vector<Vars> last(cell.states);
  Var steps = cleared(swapped(x));  // The ops have the length before the batch.
  for (int64_t layer = 0; layer < options.layers; ++layer) {
    // Dropout numbers its random values by the rows of the first axis.
    if (layer > 0 && options.dropout > 0) steps = swapped(Dropout(swapped(steps), options.dropout));
    const int directions = options.bidirectional ? 2 : 1;
    Vars sequences;
    for (int direction = 0; direction < directions; ++direction) {
      const Vars run = RunDirection(cell, steps, real, first[layer * directions + direction],
                                    options, layer, /*reverse=*/direction == 1);
      for (int i = 0; i < cell.states; ++i) last[i].push_back(run[i]);
      sequences.push_back(run[cell.states]);
    }
    steps = cleared(SideBySide(sequences, 2));
  }
  return {swapped(steps), SideBySide(last[0], 1),
          cell.states == 2 ? SideBySide(last[1], 1) : Var()};
}

struct Wiring {
  SCULL_OPTIONS((bool, initial_state, false,
                 "The first hidden state, and an LSTM's cell, follow the sequence as inputs."),
                (bool, lengths, false, "The last input is each row's length before its padding."),
                (bool, state_first, false,
                 "Swap the first two outputs, to pass on the last state."));
};
using RecurrentEntryOptions = EntryOptions<RecurrentOptions, Wiring>;

Vars RecurrentEntry(const CellKind& cell, const LayerCall& call,
                    const RecurrentEntryOptions& options) {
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
  return Recur(kLstmKind, name, x, options, inputs);
}

RecurrentOutputs Gru(const std::string& name, const Arg& x, const RecurrentOptions& options,
                     const RecurrentInputs& inputs) {
  return Recur(kGruKind, name, x, options, inputs);
}

void AddRecurrentLayers(Catalogue& catalogue) {
  AddOps(catalogue, RecurrentOps());
  catalogue.AddLayer<RecurrentEntryOptions>(
      "lstm",
      "An LSTM over [batch, length, features]. Gives the sequence, last state and last cell.",
      std::bind_front(RecurrentEntry, kLstmKind));
  catalogue.AddLayer<RecurrentEntryOptions>(
      "gru", "A GRU over [batch, length, features]. Gives the sequence and the last state.",
      std::bind_front(RecurrentEntry, kGruKind));
}

}  // namespace scull
