// Defines the ops "lstm" and "gru", whose operands recurrent_ops.h describes, and their gradients.
//
// The last output of a forward op is its trace, [length, batch, parts * units]. For each position
// it holds the hidden state from before, and then these parts:
//
//   lstm  the cell from before; the input, forget, candidate and output gates
//   gru   the hidden state's share of the candidate; the reset, update and candidate gates
//
// lstm_grad and gru_grad take the trace, the weight, the gradients of the last states and of the
// sequence, and any `real`. They give the gradients of the first states, of the weight and of the
// bias if attributes ask for those, and of `projected`.
#include "scull/operators/nn/recurrent_ops.h"

#include <algorithm>
#include <array>

#include "scull/framework/backward.h"
#include "scull/framework/primitives.h"
#include "scull/operators/control_flow.h"
#include "scull/operators/families.h"
#include "scull/operators/nn/activations.h"
#include "scull/operators/nn/layer_parameters.h"
#include "scull/operators/tensor/concatenation.h"

namespace scull {
namespace {

// One position of the forward pass.
struct CellTurn {
  Vars states;  // After it.
  Vars trace;   // The parts that follow the hidden state.
};

// The gradients at one position. Those of gates are before the activation.
struct TurnGradients {
  Vars of_input, of_hidden;  // For each gate, those of its two shares.
  Vars states;               // Those from before, without what flows through the weight.
};

// The functions take and give gates in PyTorch's order.
struct Cell {
  const char* type;
  int gates, states;
  std::array<int, 4> onnx_places;  // Where ONNX has each of the gates.
  CellTurn (*forward)(const Cell& cell, const Attrs& attrs, const Vars& states, const Var& of_input,
                      const Var& of_hidden);
  TurnGradients (*backward)(const Vars& trace, const Vars& dstates);

  int trace_parts() const { return gates + 2; }
  int PlaceOf(int gate, const Attrs& attrs) const {
    return attrs.Flag("onnx_order") ? onnx_places[gate] : gate;
  }

  Vars SplitGates(const Var& joined, const Attrs& attrs) const {
    const Vars stored = Split(joined, {.parts = gates});
    Vars parts;
    for (int gate = 0; gate < gates; ++gate) parts.push_back(stored[PlaceOf(gate, attrs)]);
    return parts;
  }

  Var JoinGates(const Vars& parts, const Attrs& attrs) const {
    Vars stored(gates);
    for (int gate = 0; gate < gates; ++gate) stored[PlaceOf(gate, attrs)] = parts[gate];
    return Concat(stored);
  }
};

// Checkpoints know a model by the ops that the two forward functions build (see
// estimator/identity/program_description.h), so those must not be rearranged.
CellTurn LstmForward(const Cell& lstm, const Attrs& attrs, const Vars& states, const Var& of_input,
                     const Var& of_hidden) {
  const Vars gates = lstm.SplitGates(of_input + of_hidden, attrs);
  const Var input = Sigmoid(gates[0]), forget = Sigmoid(gates[1]), output = Sigmoid(gates[3]);
  const Var candidate = Tanh(gates[2]);
  const Var added = input * candidate;
  const Var cell = forget * states[1] + added;
  return {{output * Tanh(cell), cell}, {states[1], input, forget, candidate, output}};
}

CellTurn GruForward(const Cell& gru, const Attrs& attrs, const Vars& states, const Var& of_input,
                    const Var& of_hidden) {
  const Vars x = gru.SplitGates(of_input, attrs), h = gru.SplitGates(of_hidden, attrs);
  const Var reset = Sigmoid(x[0] + h[0]), update = Sigmoid(x[1] + h[1]);
  const Var candidate = Tanh(x[2] + reset * h[2]);
  return {{candidate + update * (states[0] - candidate)}, {h[2], reset, update, candidate}};
}

// The slopes of the activations, from their results.
Var SigmoidSlope(const Var& y) { return y * (1 - y); }
Var TanhSlope(const Var& y) { return 1 - y * y; }

TurnGradients LstmBackward(const Vars& trace, const Vars& dstates) {
  const Var &before = trace[1], &input = trace[2], &forget = trace[3], &candidate = trace[4],
            &output = trace[5];
  const Var shown = Tanh(forget * before + input * candidate);
  const Var dcell = dstates[1] + dstates[0] * output * TanhSlope(shown);
  const Vars dgates = {dcell * candidate * SigmoidSlope(input),
                       dcell * before * SigmoidSlope(forget), dcell * input * TanhSlope(candidate),
                       dstates[0] * shown * SigmoidSlope(output)};
  return {dgates, dgates, {FullLike(dcell, 0), dcell * forget}};
}

TurnGradients GruBackward(const Vars& trace, const Vars& dstates) {
  const Var &before = trace[0], &recalled = trace[1], &reset = trace[2], &update = trace[3],
            &candidate = trace[4];
  const Var dcandidate = dstates[0] * (1 - update) * TanhSlope(candidate);
  const Var dreset = dcandidate * recalled * SigmoidSlope(reset);
  const Var dupdate = dstates[0] * (before - candidate) * SigmoidSlope(update);
  return {
      {dreset, dupdate, dcandidate}, {dreset, dupdate, dcandidate * reset}, {dstates[0] * update}};
}

constexpr Cell kLstm{"lstm", 4, 2, {0, 2, 3, 1}, LstmForward, LstmBackward};
constexpr Cell kGru{"gru", 3, 1, {1, 0, 2}, GruForward, GruBackward};

const Cell& CellOf(const std::string& op_type) { return op_type == kLstm.type ? kLstm : kGru; }

// The sizes of one use of an op, and the types that follow from them.
struct RecurrentSizes {
  // `steps` is the op's first input, whose leading axes are the length and the batch.
  static absl::StatusOr<RecurrentSizes> Of(const Cell& cell, const Type& steps,
                                           const Type& weight) {
    if (!IsFloat(steps.dtype) || steps.shape.size() != 3)
      return InvalidArgument("its first input is ", steps, ", expected floats with three axes");
    if (weight.shape.size() != 2)
      return InvalidArgument("the weight is ", weight, ", expected a matrix");
    const RecurrentSizes sizes{steps.dtype, steps.shape[0], steps.shape[1], weight.shape[1]};
    SCULL_RETURN_IF_ERROR(
        ExpectType("the weight", weight, {steps.dtype, {cell.gates * sizes.units, sizes.units}}));
    return sizes;
  }

  Type State() const { return {dtype, {batch, units}}; }
  Type Sequence(int parts) const { return {dtype, {length, batch, parts * units}}; }
  Type Bias(const Cell& cell) const { return {dtype, {cell.gates * units}}; }
  absl::Status ExpectReal(const Type& real) const {
    return ExpectType("the mask of real positions", real, {DType::kBool, {length, batch, 1}});
  }

  DType dtype;
  Dim length, batch, units;
};

absl::StatusOr<Types> InferForward(const Cell& cell, const Types& in, const Attrs& /*attrs*/) {
  SCULL_ASSIGN_OR_RETURN(const RecurrentSizes sizes, RecurrentSizes::Of(cell, in[0], in[1]));
  SCULL_RETURN_IF_ERROR(ExpectType("the projected input", in[0], sizes.Sequence(cell.gates)));
  size_t next = 2;
  for (int i = 0; i < cell.states; ++i)
    SCULL_RETURN_IF_ERROR(ExpectType("a first state", in[next++], sizes.State()));
  if (next < in.size() && in[next].dtype != DType::kBool)
    SCULL_RETURN_IF_ERROR(ExpectType("the bias", in[next++], sizes.Bias(cell)));
  if (next < in.size()) SCULL_RETURN_IF_ERROR(sizes.ExpectReal(in[next++]));
  if (next < in.size()) return InvalidArgument("the mask of real positions must come last");
  Types outputs(cell.states, sizes.State());
  outputs.insert(outputs.end(), {sizes.Sequence(1), sizes.Sequence(cell.trace_parts())});
  return outputs;
}

absl::StatusOr<Types> InferRecurrentGrad(const Cell& cell, const Types& in, const Attrs& attrs) {
  SCULL_ASSIGN_OR_RETURN(const RecurrentSizes sizes, RecurrentSizes::Of(cell, in[0], in[1]));
  SCULL_RETURN_IF_ERROR(ExpectType("the trace", in[0], sizes.Sequence(cell.trace_parts())));
  size_t next = 2;
  for (int i = 0; i < cell.states; ++i)
    SCULL_RETURN_IF_ERROR(ExpectType("a state's gradient", in[next++], sizes.State()));
  SCULL_RETURN_IF_ERROR(ExpectType("the sequence's gradient", in[next++], sizes.Sequence(1)));
  if (next < in.size()) SCULL_RETURN_IF_ERROR(sizes.ExpectReal(in[next]));
  Types outputs(cell.states, sizes.State());
  if (attrs.Flag("weight_gradient")) outputs.push_back(in[1]);
  if (attrs.Flag("bias_gradient")) outputs.push_back(sizes.Bias(cell));
  outputs.push_back(sizes.Sequence(cell.gates));
  return outputs;
}

Vars ScanForward(const Cell& cell, const Vars& inputs, const Attrs& attrs, bool with_trace) {
  const RecurrenceOperands in = RecurrenceOperands::Of(cell.type, inputs);
  Vars sequences = {in.projected};
  if (in.real) sequences.push_back(in.real);
  const auto body = [&](const Vars& states, const Vars& slices) {
    CellTurn turn =
        cell.forward(cell, attrs, states, slices[0], Affine(states[0], in.weight, in.bias));
    for (int i = 0; in.real && i < cell.states; ++i)
      turn.states[i] = Where(slices[1], turn.states[i], states[i]);
    ScanValues next{turn.states, {turn.states[0]}};
    turn.trace.insert(turn.trace.begin(), states[0]);
    if (with_trace) next.outputs.push_back(Concat(turn.trace));
    return next;
  };
  ScanValues run = Scan(in.states, sequences, body, {.reverse = attrs.Flag("reverse")});
  run.carried.insert(run.carried.end(), run.outputs.begin(), run.outputs.end());
  return run.carried;
}

Vars DecomposeForward(const Cell& cell, const OpContext& op) {
  return ScanForward(cell, op.inputs(), op.attrs(), /*with_trace=*/true);
}

Var AsRows(const Var& x) { return Reshape(x, {x.dim(0) * x.dim(1), x.dim(2)}); }

Vars DecomposeRecurrentGrad(const Cell& cell, const OpContext& op) {
  const Var trace = op.x(0), weight = op.x(1);
  const auto first_sequence = op.inputs().begin() + 2 + cell.states;
  Vars sequences(first_sequence, op.inputs().end());
  const bool has_real = sequences.size() == 2;
  sequences.push_back(trace);
  const auto body = [&](Vars dstates, const Vars& slices) -> ScanValues {
    dstates[0] = dstates[0] + slices[0];
    const auto if_real = [&](const Var& value, const Operand& otherwise) {
      return has_real ? Where(slices[1], value, otherwise) : value;
    };
    TurnGradients turn =
        cell.backward(Split(slices.back(), {.parts = cell.trace_parts()}), dstates);
    const Var of_input = if_real(cell.JoinGates(turn.of_input, op.attrs()), 0);
    const Var of_hidden = if_real(cell.JoinGates(turn.of_hidden, op.attrs()), 0);
    for (int i = 0; i < cell.states; ++i) turn.states[i] = if_real(turn.states[i], dstates[i]);
    turn.states[0] = turn.states[0] + Matmul(of_hidden, weight);
    return {turn.states, {of_input, of_hidden}};
  };
  const ScanValues run = Scan({op.inputs().begin() + 2, first_sequence}, sequences, body,
                              {.reverse = !op.attrs().Flag("reverse")});
  Vars gradients = run.carried;
  const Var of_hidden = AsRows(run.outputs[1]);
  if (op.attrs().Flag("weight_gradient")) {
    const Var hidden = AsRows(Slice(trace, 2, 0, weight.dim(1)));
    gradients.push_back(Matmul(of_hidden, hidden, {.transpose_a = true}));
  }
  if (op.attrs().Flag("bias_gradient")) gradients.push_back(ReduceSum(of_hidden, {0}));
  gradients.push_back(run.outputs[0]);
  return gradients;
}

// Only a second derivative reaches the trace, and the gradient op has no operand for that.
Vars GradientThroughScan(const Cell& cell, const GradContext& g) {
  Builder builder = g.builder();
  Vars inputs, wanted, seeds;
  for (size_t i = 0; i < g.inputs().size(); ++i) {
    // A fresh name keeps the pullback from following the input to where it came from.
    inputs.push_back(builder.Op("identity", {g.x(i)}));
    if (IsFloat(g.x(i).dtype())) wanted.push_back(inputs.back());
  }
  for (size_t i = 0; i < g.output_types().size(); ++i)
    seeds.push_back(g.has_dy(i) ? g.dy(i) : Var());
  return Pullback(builder, ScanForward(cell, inputs, g.attrs(), /*with_trace=*/true), seeds,
                  wanted);
}

Vars ForwardGradient(const Cell& cell, const GradContext& g) {
  const size_t sequence = cell.states, trace = sequence + 1, bias = 2 + cell.states;
  if (g.has_dy(trace)) return GradientThroughScan(cell, g);
  const RecurrenceOperands in = RecurrenceOperands::Of(cell.type, g.inputs());
  Vars operands = {g.y(trace), in.weight};
  for (size_t i = 0; i <= sequence; ++i) operands.push_back(g.dy(i));
  if (in.real) operands.push_back(in.real);
  const bool for_weight = g.needs(1), for_bias = in.bias && g.needs(bias);
  // A checkpoint knows a gradient by its position among an op's outputs, so their order is fixed.
  Vars results = g.builder().OpOutputs(
      Text(cell.type, "_grad"), operands,
      g.attrs().With("weight_gradient", for_weight).With("bias_gradient", for_bias));
  if (!g.builder().status().ok()) return {};
  Vars gradients = {results.back(), for_weight ? results[cell.states] : Var()};
  gradients.insert(gradients.end(), results.begin(), results.begin() + cell.states);
  if (for_bias) gradients.push_back(results.end()[-2]);
  return gradients;
}

OpDef RecurrenceFamily(const std::string& type) {
  return OpDef(type).OptionalAttr("reverse", false).OptionalAttr("onnx_order", false);
}

}  // namespace

bool IsRecurrence(const std::string& op_type) {
  return op_type == kLstm.type || op_type == kGru.type;
}

RecurrenceOperands RecurrenceOperands::Of(const std::string& op_type, const Vars& inputs) {
  const auto first_optional = inputs.begin() + 2 + CellOf(op_type).states;
  RecurrenceOperands operands{inputs[0], inputs[1], {inputs.begin() + 2, first_optional}};
  for (auto input = first_optional; input != inputs.end(); ++input)
    (input->dtype() == DType::kBool ? operands.real : operands.bias) = *input;
  return operands;
}

Vars RecurrenceOperands::List() const {
  Vars inputs = {projected, weight};
  inputs.insert(inputs.end(), states.begin(), states.end());
  if (bias) inputs.push_back(bias);
  if (real) inputs.push_back(real);
  return inputs;
}

Vars RecurrenceAsScan(const std::string& op_type, const Vars& inputs, const Attrs& attrs) {
  return ScanForward(CellOf(op_type), inputs, attrs, /*with_trace=*/false);
}

std::vector<OpDef> RecurrentOps() {
  std::vector<OpDef> ops;
  for (const Cell& cell : {kLstm, kGru}) {
    ops.push_back(RecurrenceFamily(cell.type)
                      .Inputs(2 + cell.states, 4 + cell.states)
                      .Outputs(cell.states + 2)
                      .Infers(std::bind_front(InferForward, cell))
                      .Decomposes(std::bind_front(DecomposeForward, cell))
                      .Gradient(std::bind_front(ForwardGradient, cell)));
    ops.push_back(RecurrenceFamily(Text(cell.type, "_grad"))
                      .Inputs(3 + cell.states, 4 + cell.states)
                      .Outputs(OpDef::kAnyNumber)
                      .OptionalAttr("weight_gradient", false)
                      .OptionalAttr("bias_gradient", false)
                      .Infers(std::bind_front(InferRecurrentGrad, cell))
                      .Decomposes(std::bind_front(DecomposeRecurrentGrad, cell)));
  }
  return ops;
}

}  // namespace scull
