// These rules import RNN, GRU and LSTM. The input is projected for all steps at once. Scull's own
// op "lstm" or "gru" then runs over that if the node has the usual cell, and otherwise a Scan does.
#include <functional>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "scull/io/formats/rules/families.h"
#include "scull/io/formats/rules/operands.h"
#include "scull/operators/control_flow.h"
#include "scull/operators/nn/activations.h"
#include "scull/operators/nn/recurrent_ops.h"
#include "scull/operators/tensor/concatenation.h"
#include "scull/operators/tensor/element_wise.h"
#include "scull/operators/tensor/indexing.h"

namespace scull {
namespace {

using GateFunction = std::function<Var(const Var&)>;

enum RecurrentInput : uint8_t { kX, kW, kR, kBiases, kLengths, kFirstState, kPeepholes = 7 };

// Each activation that has an alpha or a beta takes the next of the node's list.
class ActivationReader {
 public:
  explicit ActivationReader(const NodeUse& use)
      : alphas_(use.FloatList("activation_alpha")), betas_(use.FloatList("activation_beta")) {}

  absl::StatusOr<GateFunction> Read(const std::string& given) {
    const std::string name = absl::AsciiStrToLower(given);
    if (name == "sigmoid") return GateFunction(Sigmoid);
    if (name == "tanh") return GateFunction(Tanh);
    if (name == "relu") return GateFunction(Relu);
    if (name == "softplus") return [](const Var& x) { return Softplus(x); };
    if (name == "softsign") return [](const Var& x) { return x / (1 + Abs(x)); };
    if (name == "elu") return [a = Take(alphas_, 1)](const Var& x) { return Elu(x, {a}); };
    if (name == "leakyrelu")
      return [a = Take(alphas_, 0.01)](const Var& x) { return LeakyRelu(x, {a}); };
    if (name == "thresholdedrelu")
      return [a = Take(alphas_, 1)](const Var& x) { return Where(x > a, x, 0); };
    if (name == "hardsigmoid")
      return [a = Take(alphas_, 0.2), b = Take(betas_, 0.5)](const Var& x) {
        return HardSigmoid(x, {a, b});
      };
    const double a = Take(alphas_, 1), b = Take(betas_, name == "affine" ? 0 : 1);
    if (name == "affine") return [a, b](const Var& x) { return a * x + b; };
    if (name == "scaledtanh") return [a, b](const Var& x) { return a * Tanh(b * x); };
    return Unsupported("activation '", given, "'");
  }

 private:
  static double Take(Floats& list, double otherwise) {
    if (list.empty()) return otherwise;
    const double first = list[0];
    list.erase(list.begin());
    return first;
  }

  Floats alphas_, betas_;
};

// One direction's cell.
struct Cell {
  // The activation `which` of a gate's input, after the node's clip.
  Var Gate(int which, const Var& x) const {
    const double limit = use.Float("clip");
    return activations[which](use.has("clip") ? Clamp(x, {-limit, limit}) : x);
  }

  const NodeUse& use;
  std::vector<GateFunction> activations;
  Var recurrence;  // [gates * units, units].
  // Each may be absent. The bias is here only if it cannot be added to the input's projection.
  Var recurrence_bias, peepholes;
};

Var Projected(const Var& x, const Var& weight, const Var& bias = {}) {
  const Var product = Matmul(x, weight, {.transpose_b = true});
  return bias ? product + bias : product;
}

Vars NextOfRnn(const Cell& cell, const Vars& state, const Var& input) {
  return {cell.Gate(0, input + Projected(state[0], cell.recurrence))};
}

// The gates are update, reset and candidate.
Vars NextOfGru(const Cell& cell, const Vars& state, const Var& input) {
  const Var& hidden = state[0];
  const bool reset_last = cell.use.Flag("linear_before_reset");
  const Vars x = Split(input, {.parts = 3});
  const Vars r = reset_last ? Vars() : Split(cell.recurrence, {.axis = 0, .parts = 3});
  const Vars h = reset_last
                     ? Split(Projected(hidden, cell.recurrence, cell.recurrence_bias), {.parts = 3})
                     : Vars{Projected(hidden, r[0]), Projected(hidden, r[1])};
  const Var update = cell.Gate(0, x[0] + h[0]), reset = cell.Gate(0, x[1] + h[1]);
  const Var recalled = reset_last ? reset * h[2] : Projected(reset * hidden, r[2]);
  const Var candidate = cell.Gate(1, x[2] + recalled);
  return {candidate + update * (hidden - candidate)};
}

// The gates are input, output, forget and candidate; the first three have peepholes.
Vars NextOfLstm(const Cell& cell, const Vars& state, const Var& input) {
  const Vars gates = Split(input + Projected(state[0], cell.recurrence), {.parts = 4});
  const Vars peepholes = cell.peepholes ? Split(cell.peepholes, {.axis = 0, .parts = 3}) : Vars();
  const auto gate = [&](int i, const Var& memory) {
    return cell.Gate(0, cell.peepholes ? gates[i] + peepholes[i] * memory : gates[i]);
  };
  const Var admit = gate(0, state[1]);
  const Var keep = cell.use.Flag("input_forget") ? 1 - admit : gate(2, state[1]);
  const Var added = admit * cell.Gate(1, gates[3]);
  const Var memory = keep * state[1] + added;
  const Var shown = gate(1, memory);
  return {shown * cell.activations[2](memory), memory};
}

// What differs between RNN, GRU and LSTM.
struct Kind {
  int gates, states;
  Strings activations;  // By default.
  Vars (*next)(const Cell& cell, const Vars& state, const Var& input);
  const char* op_type = nullptr;  // Scull's op for its usual cell, if there is one.
};

// Whether Scull's op computes the cell of the direction whose activations start at `first`.
bool HasUsualCell(const NodeUse& use, const Kind& kind, const Strings& activations, size_t first) {
  if (kind.op_type == nullptr || use.has("clip") || use.Flag("input_forget") || use.x(kPeepholes))
    return false;
  for (size_t i = 0; i < kind.activations.size(); ++i) {
    if (!absl::EqualsIgnoreCase(activations[(first + i) % activations.size()], kind.activations[i]))
      return false;
  }
  const bool is_gru = kind.states == 1;
  return !is_gru || use.Flag("linear_before_reset");
}

// Runs one direction. `real` may be absent.
ScanValues RunAsOp(const Kind& kind, const Cell& cell, const Vars& state, const Var& projected,
                   const Var& real, bool reverse) {
  const RecurrenceOperands operands{projected, cell.recurrence, state, cell.recurrence_bias, real};
  const Vars outputs = projected.builder().OpOutputs(kind.op_type, operands.List(),
                                                     {{"reverse", reverse}, {"onnx_order", true}});
  return {{outputs.begin(), outputs.begin() + kind.states}, {outputs[kind.states]}};
}

// As RunAsOp, for any cell.
ScanValues RunAsScan(const Kind& kind, const Cell& cell, const Vars& state, const Var& projected,
                     const Var& real, bool reverse) {
  const auto turn = [&](const Vars& before, const Vars& slices) -> ScanValues {
    Vars next = kind.next(cell, before, slices[0]);
    for (int i = 0; real && i < kind.states; ++i) next[i] = Where(slices[1], next[i], before[i]);
    return {next, {next[0]}};
  };
  return Scan(state, real ? Vars{projected, real} : Vars{projected}, turn, {.reverse = reverse});
}

// As [directions, batch, units], whatever the layout. Exporters store one for the file's batch.
Var FirstState(const NodeUse& use, int which, const Shape& shape) {
  const Var given = use.x(kFirstState + which);
  if (!given) return BroadcastTo(use.builder().Scalar(0, use.x().dtype()), shape);
  const Var state = use.Flag("layout") ? Transpose(given, {1, 0, 2}) : given;
  return InShape(use.Fitted(state, 1, shape[1]), shape, which == 0 ? "initial_h" : "initial_c");
}

RuleResult Recurrent(const NodeUse& use, const Kind& kind) {
  SCULL_RETURN_IF_ERROR(ExpectRank(use.x(), "the input", 3, 3));
  const std::string direction = use.String("direction", "forward");
  if (direction != "forward" && direction != "reverse" && direction != "bidirectional")
    return Unsupported("direction '", direction, "'");
  const int directions = direction == "bidirectional" ? 2 : 1;
  const bool batch_first = use.Flag("layout");
  const Var x = batch_first ? MovedAxis(use.x(), 1, 0) : use.x();
  const Dim length = x.dim(0), batch = x.dim(1);
  const Dim units = use.has("hidden_size") ? use.Int("hidden_size") : use.x(kR).dim(2);
  const Dim rows = kind.gates * units;

  const Strings names = use.Get("activations", kind.activations);
  const size_t per_cell = kind.activations.size();
  // An RNN's default lists one for each direction, and files write that out even for one.
  if (use.has("activations") && names.size() != directions * per_cell &&
      !(kind.gates == 1 && names.size() == 2)) {
    return InvalidArgument("it has ", names.size(), " activations, expected ",
                           directions * per_cell);
  }
  ActivationReader activations(use);

  Vars first;
  for (int i = 0; i < kind.states; ++i)
    first.push_back(FirstState(use, i, {directions, batch, units}));
  Var ends, real;  // `real` is [length, batch, 1], and false at padding.
  if (use.x(kLengths)) {
    const Var given = InShape(use.Fitted(use.x(kLengths), 0, batch), {batch}, "sequence_lens");
    ends = Unsqueeze(CheckedIndex(given, length + 1, "length"), 1);
    real = Iota(use.builder(), {length, 1, 1}, 0) < ends;
  }

  std::vector<Vars> results(1 + kind.states);  // Each output's part from each direction.
  for (int d = 0; d < directions; ++d) {
    const auto own = [d](const Var& both) { return Squeeze(Slice(both, 0, d, 1), 0); };
    const auto weight = [&](RecurrentInput input, const char* name, Shape shape) {
      shape.insert(shape.begin(), directions);
      return use.x(input) ? own(InShape(use.x(input), shape, name)) : Var();
    };
    Cell cell{.use = use,
              .recurrence = weight(kR, "R", {rows, units}),
              .peepholes = weight(kPeepholes, "P", {3 * units})};
    for (size_t i = 0; i < per_cell; ++i) {
      SCULL_ASSIGN_OR_RETURN(cell.activations.emplace_back(),
                             activations.Read(names[(d * per_cell + i) % names.size()]));
    }
    Var bias = weight(kBiases, "B", {2 * rows});
    if (bias) {
      const Vars halves = Split(bias, {.axis = 0, .parts = 2});
      if (use.Flag("linear_before_reset")) cell.recurrence_bias = halves[1];
      bias = cell.recurrence_bias ? halves[0] : halves[0] + halves[1];
    }
    const Var input_weight = weight(kW, "W", {rows, use.x(kW).dim(2)});
    const Var features = InShape(x, {length, batch, input_weight.dim(1)}, "the input");
    const Var projected = Projected(features, input_weight, bias);
    Vars state;
    for (const Var& both : first) state.push_back(own(both));
    SCULL_RETURN_IF_ERROR(use.builder().status());

    const auto run_as = HasUsualCell(use, kind, names, d * per_cell) ? RunAsOp : RunAsScan;
    const ScanValues run =
        run_as(kind, cell, state, projected, real, d == 1 || direction == "reverse");
    results[0].push_back(real ? Where(real, run.outputs[0], 0) : run.outputs[0]);
    // ONNX leaves an empty row's last state open; ONNX Runtime gives zeros.
    for (int i = 0; i < kind.states; ++i)
      results[1 + i].push_back(real ? Where(ends > 0, run.carried[i], 0) : run.carried[i]);
  }

  Vars outputs;
  for (const Vars& parts : results) {
    const int axis = outputs.empty() ? 1 : 0;
    const Var both = directions == 1 ? Unsqueeze(parts[0], axis) : Stack(parts, {axis});
    outputs.push_back(batch_first ? MovedAxis(both, axis + 1, 0) : both);
  }
  return outputs;
}

RuleResult Rnn(const NodeUse& use) { return Recurrent(use, {1, 1, {"Tanh"}, NextOfRnn}); }
RuleResult Gru(const NodeUse& use) {
  return Recurrent(use, {3, 1, {"Sigmoid", "Tanh"}, NextOfGru, "gru"});
}
RuleResult Lstm(const NodeUse& use) {
  return Recurrent(use, {4, 2, {"Sigmoid", "Tanh", "Tanh"}, NextOfLstm, "lstm"});
}

}  // namespace

Rules RecurrentRules() {
#define SCULL_SHARED \
  "activation_alpha activation_beta activations clip direction hidden_size layout output_sequence"
  return {
      {"RNN", 3, 6, SCULL_SHARED, Rnn},
      {"GRU", 3, 6, SCULL_SHARED " linear_before_reset", Gru},
      {"LSTM", 3, 8, SCULL_SHARED " input_forget", Lstm},
  };
#undef SCULL_SHARED
}

}  // namespace scull
