#include "scull/executor/passes/flow/flow_writer.h"

#include <algorithm>

#include "scull/executor/cpu/kernels/indexing/rows.h"
#include "scull/executor/plan/map_assembler.h"

namespace scull {

DType FlowWriter::dtype(const View& view) const {
  return view.buffer == View::kIndex ? DType::kInt64 : flow_.buffers[view.buffer].dtype;
}

View FlowWriter::Add(Buffer buffer, const AxisOrder& order) {
  const Ints dims = buffer.dims;
  return View::Dense(flow_.Add(std::move(buffer)), dims, order);
}

View FlowWriter::Temporary(DType dtype, const Ints& dims, const AxisOrder& order) {
  return Add({Buffer::Kind::kTemporary, dtype, dims}, order);
}

View FlowWriter::Constant(const Tensor& value) {
  return Add({Buffer::Kind::kConstant, value.dtype(), value.dims(), "", value},
             RowMajor(value.rank()));
}

void FlowWriter::Emit(Step step) {
  const int64_t size =
      step.outputs.empty() ? step.inputs[0].size() : flow_.buffers[step.outputs[0]].size();
  step.name = name_;
  if (size > 0) flow_.steps.push_back(std::move(step));
}

void FlowWriter::Emit(const KernelCall& call, Views inputs, const Views& outputs) {
  Step step{.call = call, .inputs = std::move(inputs)};
  for (const View& output : outputs) step.outputs.push_back(output.buffer);
  Emit(std::move(step));
}

void FlowWriter::Check(const std::string& message, Views operands) {
  Emit(Step{.call = {&kernels::kCheck}, .message = message, .inputs = std::move(operands)});
}

View FlowWriter::Dense(const View& view, const AxisOrder& order) {
  if (view.buffer != View::kIndex && view.IsDense(order)) return view;
  auto& copies = copies_[view.buffer];
  for (const auto& [source, copy] : copies) {
    if (source == view && copy.IsDense(order)) return copy;
  }
  View copy = Temporary(dtype(view), view.dims, order);
  if (view.size() > 0) Emit(CopyStep(flow_, name_, view.Transposed(order), copy.buffer));
  copies.emplace_back(view, copy);
  return copy;
}

View FlowWriter::InMemory(const View& view) {
  if (view.buffer != View::kIndex) return view;
  View distinct = view;
  for (size_t i = 0; i < view.dims.size(); ++i) {
    if (view.strides[i] == 0) distinct.dims[i] = 1;
  }
  return RowMajorOf(distinct).BroadcastTo(view.dims);
}

// A map's result is laid out like a full-sized operand. One that is not row-major wins, since a
// kernel chose its layout and the next is likely to want the same.
AxisOrder FlowWriter::OrderFor(const Ints& dims, const Views& operands) const {
  AxisOrder row_major = RowMajor(dims.size());
  for (const View& operand : operands) {
    if (!keep_layouts_ || operand.buffer == View::kIndex || operand.IsBroadcast()) continue;
    if (AxisOrder order = operand.NaturalOrder(); order != row_major) return order;
  }
  return row_major;
}

View FlowWriter::ElementWise(Scalar op, DType dtype, const Ints& dims, Views operands) {
  if (ElementCount(dims) == 0) return Temporary(dtype, dims, RowMajor(dims.size()));
  // Along an axis where every operand repeats, so does the result.
  Ints distinct = dims;
  for (View& operand : operands) operand = operand.BroadcastTo(dims);
  for (size_t i = 0; i < dims.size(); ++i) {
    if (std::ranges::all_of(operands, [i](const View& view) { return view.strides[i] == 0; }))
      distinct[i] = 1;
  }
  for (View& operand : operands) operand.dims = distinct;

  const AxisOrder order = OrderFor(distinct, operands);
  const View result = Temporary(dtype, distinct, order);
  MapAssembler map(flow_, result.Transposed(order).dims);
  std::vector<int> values;
  for (const View& operand : operands) values.push_back(map.Load(operand.Transposed(order)));
  map.Store(map.Compute(op, dtype, values), result.buffer);
  Emit(map.Finish(name_));
  return result.BroadcastTo(dims);
}

void FlowWriter::WriteState(const View& state, const View& value, const View* when) {
  flow_.buffers[state.buffer].written = true;
  if (state.size() == 0) return;
  MapAssembler map(flow_, state.dims);
  int next = map.Load(value);
  if (when != nullptr) {
    next = map.Compute(Scalar::kSelect, dtype(state), {map.Load(*when), next, map.Load(state)});
  }
  map.Store(next, state.buffer);
  Emit(map.Finish(name_));
}

void FlowWriter::WriteStateRows(const View& state, const View& rows, const View& values) {
  if (values.size() == 0 || state.size() == 0) return;
  flow_.buffers[state.buffer].written = true;
  const auto row_bytes = static_cast<int64_t>(flow_.buffers[state.buffer].bytes()) / state.dims[0];
  Emit({&kernels::kPutRows, cpu::PutRowsSpec{rows.size(), state.dims[0], row_bytes}},
       {RowMajorOf(values), RowMajorOf(rows)}, {state});
}

int FlowWriter::Fetch(const View& view) {
  if (flow_.IsWhole(view) && flow_.buffers[view.buffer].kind == Buffer::Kind::kTemporary) {
    flow_.buffers[view.buffer].kind = Buffer::Kind::kFetch;
    flow_.buffers[view.buffer].dims = view.dims;
    return view.buffer;
  }
  const int buffer = flow_.Add({Buffer::Kind::kFetch, dtype(view), view.dims});
  if (view.size() > 0) Emit(CopyStep(flow_, name_, view, buffer));
  return buffer;
}

}  // namespace scull
