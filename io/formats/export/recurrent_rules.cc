// These rules export the ops "lstm" and "gru" as ONNX's own LSTM and GRU, one node for each
// direction of each layer.
//
// ONNX's nodes include the input's product with its weights, and take lengths where Scull's ops
// take a mask. So a rule looks for both among the ops before it. If it finds something else, such
// as a product with an adapter, it declines, and the op's decomposition becomes a Scan.
#include "scull/io/formats/export/exporter.h"
#include "scull/operators/nn/recurrent_ops.h"
#include "scull/operators/tensor/concatenation.h"

namespace scull::exporting {
namespace {

// x times the transpose of the weight, plus the bias unless that is absent.
struct Projection {
  Var x, weight, bias;
};

Var BeforeReshape(const Var& value) {
  const Vars inputs = value.builder().InputsOf(value, "reshape");
  return inputs.empty() ? value : inputs[0];
}

// How `projected` was computed from an x of [length, batch, features], if it was in that way.
std::optional<Projection> ProjectionOf(const Var& projected) {
  const Builder builder = projected.builder();
  const Dim width = projected.dim(2);
  Var product = BeforeReshape(projected), bias;
  if (const Vars terms = builder.InputsOf(product, "add"); !terms.empty()) {
    if (terms[1].shape() != Shape{width} || terms[0].shape() != product.shape())
      return std::nullopt;
    product = terms[0];
    bias = terms[1];
  }
  const Node* node = ProducerOf(product, "matmul");
  const Vars factors = builder.InputsOf(product, "matmul");
  if (node == nullptr || factors.empty() || node->op.attrs.Flag("transpose_a") ||
      !node->op.attrs.Flag("transpose_b") || factors[1].rank() != 2 || factors[1].dim(0) != width) {
    return std::nullopt;
  }
  const Shape steps = {projected.dim(0), projected.dim(1), factors[1].dim(1)};
  return Projection{Reshape(BeforeReshape(factors[0]), steps), factors[1], bias};
}

// The [batch, 1] lengths if `real` says which positions are below them, and otherwise absent.
Var LengthsOf(const Var& real) {
  const Vars sides = real.builder().InputsOf(real, "less");
  const Node* positions = sides.empty() ? nullptr : ProducerOf(sides[0], "iota");
  if (positions == nullptr || positions->op.attrs.Int("axis") != 0 ||
      sides[0].shape() != Shape{real.dim(0), 1, 1} || sides[1].shape() != Shape{real.dim(1), 1}) {
    return {};
  }
  return sides[1];
}

// A weight or a bias with its gates in ONNX's order, and an axis for the one direction.
Var InOnnxOrder(const OpUse& op, const Var& gates) {
  if (op.attrs().Flag("onnx_order")) return Unsqueeze(gates, 0);
  const Ints order = op.type() == "lstm" ? Ints{0, 3, 1, 2} : Ints{1, 0, 2};
  const Dim units = gates.dim(0) / std::ssize(order);
  Vars parts;
  for (const int64_t gate : order) parts.push_back(Slice(gates, 0, gate * units, units));
  return Unsqueeze(Concat(parts, {.axis = 0}), 0);
}

// The input's bias and then the hidden state's, or absent if there is neither.
Var BiasesOf(const OpUse& op, const Var& of_input, const Var& of_hidden) {
  if (!of_input && !of_hidden) return {};
  const Type type = (of_input ? of_input : of_hidden).type();
  const Var first = InOnnxOrder(op, of_input ? of_input : op.Zeros(type));
  return Concat({first, InOnnxOrder(op, of_hidden ? of_hidden : op.Zeros(type))});
}

// It leaves out the op's last output, which only a gradient reads.
Vars ExportRecurrence(const OpUse& op) {
  const RecurrenceOperands in = RecurrenceOperands::Of(op.type(), op.inputs());
  const Dim length = in.projected.dim(0), batch = in.projected.dim(1), units = in.weight.dim(1);
  const Var lengths = in.real ? LengthsOf(in.real) : Var();
  const std::optional<Projection> projection = ProjectionOf(in.projected);
  if (!projection || (in.real && !lengths) || !units.is_constant()) return {};

  Vars inputs = {projection->x, InOnnxOrder(op, projection->weight), InOnnxOrder(op, in.weight),
                 BiasesOf(op, projection->bias, in.bias),
                 lengths ? Cast(Squeeze(lengths, 1), DType::kInt32) : Var()};
  Types results = {{DType::kFloat32, {length, 1, batch, units}}};
  for (const Var& state : in.states) {
    inputs.push_back(Unsqueeze(state, 0));
    results.push_back(inputs.back().type());
  }
  const bool is_lstm = op.type() == "lstm", reverse = op.attrs().Flag("reverse");
  Attrs attrs = {{"hidden_size", units.value()}, {"direction", reverse ? "reverse" : "forward"}};
  if (!is_lstm) attrs.Set("linear_before_reset", 1);
  const Vars given = op.exporter().Emit(is_lstm ? "LSTM" : "GRU", results, inputs, attrs);

  // ONNX gives zeros in the padding and for an empty row, where Scull's op keeps the state.
  Vars outputs;
  for (size_t i = 0; i < in.states.size(); ++i) {
    const Var last = Squeeze(given[1 + i], 0);
    outputs.push_back(lengths ? Where(lengths > 0, last, in.states[i]) : last);
  }
  const Var sequence = Squeeze(given[0], 1);
  outputs.push_back(lengths ? Where(in.real, sequence, reverse ? in.states[0] : outputs[0])
                            : sequence);
  return outputs;
}

}  // namespace

Rules RecurrentRules() {
  const Rule rule = {Takes::kFloat32, ExportRecurrence};
  return {{"lstm", rule}, {"gru", rule}};
}

}  // namespace scull::exporting
