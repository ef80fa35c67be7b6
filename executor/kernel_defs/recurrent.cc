// Defines the fast kernels for the ops "lstm" and "gru" and their gradients, whose operands
// operators/nn/recurrent_ops.cc describes. A gradient's kernel does only the loop. The gradients of
// the weight and the bias follow it as one product and one sum over all positions.
#include "scull/executor/cpu/kernels/recurrent/recurrent.h"

#include <algorithm>

#include "scull/executor/kernel_defs/layouts.h"

namespace scull::kernels {
namespace {

using cpu::RecurrentSpec;

// In every op, the states or their gradients follow one sequence and the weight.
constexpr size_t kFirstState = 2;

size_t StatesOf(const RecurrentSpec& spec) { return spec.is_lstm ? 2 : 1; }

Claim ClaimRecurrent(const OpUse& op) {
  if (!IsFloat32AndNotEmpty(op)) return std::nullopt;
  RecurrentSpec spec{.length = op.inputs[0].dims[0],
                     .batch = op.inputs[0].dims[1],
                     .units = op.inputs[1].dims[1],
                     .is_lstm = op.type.starts_with("lstm"),
                     .reverse = op.attrs.Flag("reverse"),
                     .gate_places = {0, 1, 2, 3}};
  if (op.attrs.Flag("onnx_order"))
    std::ranges::copy(spec.is_lstm ? Ints{0, 2, 3, 1} : Ints{1, 0, 2}, spec.gate_places);
  return spec;
}

View RowMajorTemporary(const Ints& dims, StepWriter& out) {
  return out.Temporary(kFloat, dims, RowMajor(dims.size()));
}

Written WriteForward(const OpUse& op, KernelCall call, Views in, StepWriter& out) {
  for (View& input : in) input = out.RowMajorOf(input);
  const size_t bias = kFirstState + StatesOf(call.spec.As<RecurrentSpec>());
  if (in.size() > bias && op.inputs[bias].dtype == DType::kBool)
    in.insert(in.end() - 1, View());  // Stands for the bias.
  Views results;
  for (const OpUse::Operand& output : op.outputs)
    results.push_back(RowMajorTemporary(output.dims, out));
  out.Emit(call, in, results);
  return results;
}

// The same values with adjacent units. What is broadcast along the other axes stays so, as the
// zeros are that stand for the gradient of a sequence that nothing reads.
View WithDenseUnits(const View& sequence, StepWriter& out) {
  if (sequence.buffer != View::kIndex && sequence.strides.back() == 1) return sequence;
  View distinct = sequence;
  for (const int axis : {0, 1}) {
    if (sequence.strides[axis] == 0) distinct.dims[axis] = 1;
  }
  return out.RowMajorOf(distinct).BroadcastTo(sequence.dims);
}

// Adds the steps of a primitive op on float32 operands, and returns its result.
absl::StatusOr<View> WritePrimitive(const KernelDef& kernel, const std::string& type,
                                    const Attrs& attrs, const Views& in, const Ints& result,
                                    StepWriter& out) {
  OpUse op{type, attrs, {}, {{kFloat, result}}};
  for (const View& input : in) op.inputs.push_back({kFloat, input.dims});
  SCULL_ASSIGN_OR_RETURN(const Views results, kernel.write(op, {&kernel}, in, out));
  return results[0];
}

Written WriteRecurrentGradient(const OpUse& op, KernelCall call, Views in, StepWriter& out) {
  auto& spec = call.spec.Edit<RecurrentSpec>();
  const size_t states = StatesOf(spec), dy = kFirstState + states;
  for (size_t i = 0; i < in.size(); ++i)
    in[i] = i == dy ? WithDenseUnits(in[i], out) : out.RowMajorOf(in[i]);
  std::copy_n(in[dy].strides.begin(), 2, spec.dy_strides);

  Views results;
  for (size_t i = 0; i < states; ++i) results.push_back(RowMajorTemporary(op.outputs[i].dims, out));
  const View dprojected = RowMajorTemporary(op.outputs.back().dims, out);
  Views written = results;
  written.push_back(dprojected);
  if (!spec.is_lstm) written.push_back(RowMajorTemporary(dprojected.dims, out));
  out.Emit(call, in, written);

  const int64_t rows = spec.length * spec.batch, width = spec.gates() * spec.units;
  const View dproduct = View::Dense(written.back().buffer, {rows, width}, RowMajor(2));
  if (op.attrs.Flag("weight_gradient")) {
    const View hidden_before = {
        in[0].buffer, in[0].offset, {rows, spec.units}, {spec.trace_parts() * spec.units, 1}};
    SCULL_ASSIGN_OR_RETURN(results.emplace_back(),
                           WritePrimitive(kMatmul, "matmul", {{"transpose_a", true}},
                                          {dproduct, hidden_before}, {width, spec.units}, out));
  }
  if (op.attrs.Flag("bias_gradient")) {
    SCULL_ASSIGN_OR_RETURN(
        results.emplace_back(),
        WritePrimitive(kReduce, "reduce_sum", {{"axes", Ints{0}}}, {dproduct}, {width}, out));
  }
  results.push_back(dprojected);
  return results;
}

Cost RecurrentCost(const RecurrentSpec& spec, const Traffic& traffic) {
  const auto rows = static_cast<double>(spec.length * spec.batch);
  return {2 * rows * static_cast<double>(spec.gates() * spec.units * spec.units), traffic.bytes()};
}

}  // namespace

// projected, weight, hidden, cell, optional bias, optional real -> hidden, cell, y, optional trace
constexpr KernelDef kLstm = {.name = "lstm",
                             .claim = ClaimRecurrent,
                             .write = WriteForward,
                             .cost = Typed<RecurrentCost>,
                             .last_output_is_optional = true,
                             .cpu = SCULL_CPU_KERNEL(Lstm),
                             .scratch = Typed<cpu::RecurrentScratchBytes>,
                             .lowers_to = {&kMatmul, &kMap}};

// projected, weight, hidden, optional bias, optional real -> hidden, y, optional trace
constexpr KernelDef kGru = {.name = "gru",
                            .claim = ClaimRecurrent,
                            .write = WriteForward,
                            .cost = Typed<RecurrentCost>,
                            .last_output_is_optional = true,
                            .cpu = SCULL_CPU_KERNEL(Gru),
                            .scratch = Typed<cpu::RecurrentScratchBytes>,
                            .lowers_to = {&kMatmul, &kMap}};

// trace, weight, dhidden, dcell, dy, optional real -> dhidden, dcell, dprojected
constexpr KernelDef kLstmGrad = {.name = "lstm_grad",
                                 .claim = ClaimRecurrent,
                                 .write = WriteRecurrentGradient,
                                 .cost = Typed<RecurrentCost>,
                                 .cpu = SCULL_CPU_KERNEL(LstmGrad),
                                 .scratch = Typed<cpu::RecurrentGradScratchBytes>,
                                 .lowers_to = {&kMatmul, &kMap, &kReduce}};

// trace, weight, dhidden, dy, optional real -> dhidden, dprojected, dproduct
constexpr KernelDef kGruGrad = {.name = "gru_grad",
                                .claim = ClaimRecurrent,
                                .write = WriteRecurrentGradient,
                                .cost = Typed<RecurrentCost>,
                                .cpu = SCULL_CPU_KERNEL(GruGrad),
                                .scratch = Typed<cpu::RecurrentGradScratchBytes>,
                                .lowers_to = {&kMatmul, &kMap, &kReduce}};

}  // namespace scull::kernels
