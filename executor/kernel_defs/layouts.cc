#include "scull/executor/kernel_defs/layouts.h"

#include <algorithm>

namespace scull::kernels {

Views WriteDense(const OpUse& op, const KernelCall& call, Views in, StepWriter& out,
                 const std::function<AxisOrder(size_t rank, size_t position)>& order_of) {
  size_t position = 0;
  for (View& input : in) input = out.Dense(input, order_of(input.dims.size(), position++));
  Views results;
  for (const auto& [dtype, dims] : op.outputs)
    results.push_back(out.Temporary(dtype, dims, order_of(dims.size(), position++)));
  out.Emit(call, std::move(in), results);
  return results;
}

Written WriteRowMajor(const OpUse& op, KernelCall call, Views in, StepWriter& out) {
  return WriteDense(op, call, in, out, [](size_t rank, size_t) { return RowMajor(rank); });
}

Written WriteChannelsLast(const OpUse& op, KernelCall call, Views in, StepWriter& out) {
  return WriteDense(op, call, in, out, [](size_t rank, size_t) { return ChannelsLast(rank); });
}

Written WriteRows(const OpUse& op, KernelCall call, Views in, StepWriter& out) {
  const AxisOrder natural = in[0].NaturalOrder(), row_major = RowMajor(natural.size());
  const bool rows_are_innermost = std::equal(natural.end() - std::ssize(in[1].dims), natural.end(),
                                             row_major.end() - std::ssize(in[1].dims));
  return WriteDense(op, call, in, out, [&](size_t rank, size_t) {
    return rows_are_innermost && rank == natural.size() ? natural : RowMajor(rank);
  });
}

Views EmitOne(const OpUse& op, const KernelCall& call, Views in, StepWriter& out) {
  const auto& [dtype, dims] = op.outputs[0];
  Views results = {out.Temporary(dtype, dims, RowMajor(dims.size()))};
  out.Emit(call, std::move(in), results);
  return results;
}

View CheckedLabels(const View& given, int64_t count, StepWriter& out) {
  const View labels = out.RowMajorOf(given), classes = out.Constant(Tensor::Scalar(count));
  const View ok = out.ElementWise(Scalar::kLess, DType::kBool, labels.dims, {labels, classes});
  out.Check("label {0} is not in the range [0, {1})", {out.RowMajorOf(ok), labels, classes});
  return labels;
}

bool IsFloat32AndNotEmpty(const OpUse& op) {
  return op.inputs[0].dtype == kFloat &&
         std::ranges::count(op.inputs, 0, &OpUse::Operand::size) == 0;
}

int AxisOf(const OpUse& op) {
  return *ResolveAxis(op.attrs.Int("axis"), op.outputs[0].dims.size());
}

absl::Status CheckRank(const Ints& dims) {
  if (std::ssize(dims) <= kMaxRank) return {};
  return absl::UnimplementedError(Text("shape ", dims, " has more than ", kMaxRank, " axes"));
}

WindowAxis ToWindowAxis(const WindowDim& dim) {
  return {dim.input.value(), dim.output.value(),     dim.kernel,           dim.stride,
          dim.dilation,      dim.pad_before.value(), dim.pad_after.value()};
}

std::pair<WindowAxis, WindowAxis> PlaneWindow(const Ints& image, const Ints& kernel,
                                              const Attrs& attrs) {
  std::vector<WindowDim> window = *ResolveWindow(ToShape(image), kernel, attrs);
  if (window.size() == 1) window.insert(window.begin(), WindowDim{1, 1});
  return {ToWindowAxis(window[0]), ToWindowAxis(window[1])};
}

}  // namespace scull::kernels
