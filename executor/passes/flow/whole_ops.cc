#include "scull/executor/passes/flow/whole_ops.h"

#include <algorithm>

#include "scull/executor/passes/graph/int8_ops.h"

namespace scull {
namespace {

// Operands are numbered through the inputs and then the outputs; -1 is the last.
struct WindowOp {
  const char* type;
  Kernel kernel;
  int image;
  std::optional<int> filter;
};

constexpr WindowOp kWindowOps[] = {
    {"conv", Kernel::kConv, 0, 1},
    {"conv_input_grad", Kernel::kConvInputGrad, -1, 1},
    {"conv_filter_grad", Kernel::kConvFilterGrad, 0, -1},
    {"max_pool", Kernel::kMaxPool, 0},
    {"max_pool_grad", Kernel::kMaxPoolGrad, -1},
    {"avg_pool", Kernel::kAvgPool, 0},
    {"avg_pool_grad", Kernel::kAvgPoolGrad, -1},
};

std::optional<WholeOp> AsConcat(const Graph& graph, const Node& node) {
  const Type& whole = graph.values[node.outputs[0]].type;
  const size_t rank = whole.shape.size();
  const int axis = *ResolveAxis(node.op.attrs.Int("axis"), rank);
  if (std::ssize(node.inputs) > kMaxMapInputs) return std::nullopt;
  // Joining the channels of images, which are most likely channels last already.
  const AxisOrder order = rank == 4 && axis == 1 ? ChannelsLast(rank) : RowMajor(rank);
  ConcatSpec spec{.outer = 1};
  auto inner_bytes = static_cast<int64_t>(SizeOf(whole.dtype));
  bool inside = false;
  for (const int64_t other : order) {
    if (other != axis) (inside ? inner_bytes : spec.outer) *= whole.shape[other].value();
    inside |= other == axis;
  }
  for (const int id : node.inputs)
    spec.row_bytes[spec.count++] = graph.values[id].type.shape[axis].value() * inner_bytes;
  return WholeOp{{Kernel::kConcat, spec}, std::vector(node.inputs.size(), order), {order}};
}

}  // namespace

WindowAxis ToWindowAxis(const WindowDim& dim) {
  return {dim.input.value(), dim.output.value(),     dim.kernel,           dim.stride,
          dim.dilation,      dim.pad_before.value(), dim.pad_after.value()};
}

std::pair<WindowAxis, WindowAxis> PlaneWindow(const Shape& image, const Ints& kernel,
                                              const Attrs& attrs) {
  std::vector<WindowDim> window = *ResolveWindow(image, kernel, attrs);
  if (window.size() == 1) window.insert(window.begin(), WindowDim{1, 1});
  return {ToWindowAxis(window[0]), ToWindowAxis(window[1])};
}

std::optional<WholeOp> AsWholeOp(const Graph& graph, const Node& node) {
  if (node.op.type == kInt8Conv || node.op.type == kInt8MaxPool) return AsInt8Op(graph, node);
  if (node.op.type == "concat") return AsConcat(graph, node);
  const auto* op = std::ranges::find(kWindowOps, node.op.type, &WindowOp::type);
  if (op == std::end(kWindowOps)) return AsRowOp(graph, node);
  std::vector<int> operands = node.inputs;
  operands.insert(operands.end(), node.outputs.begin(), node.outputs.end());
  const auto position = [&](int number) { return number < 0 ? std::ssize(operands) - 1 : number; };
  const auto type = [&](int64_t at) -> const Type& { return graph.values[operands[at]].type; };
  const Type& image = type(position(op->image));
  if (image.dtype != DType::kFloat32 || image.shape.size() > 4) return std::nullopt;

  const Attrs& attrs = node.op.attrs;
  const Ints filter = op->filter ? ToInts(type(position(*op->filter)).shape) : Ints();
  const Ints kernel = op->filter ? Ints(filter.begin() + 2, filter.end()) : attrs.IntList("kernel");
  const auto [height, width] = PlaneWindow(image.shape, kernel, attrs);
  const Ints dims = ToInts(image.shape);

  WholeOp whole{{op->kernel}};
  if (op->filter) {
    whole.call.spec = ConvSpec{dims[0],
                               dims[1],
                               filter[0],
                               attrs.Int("groups"),
                               height,
                               width,
                               {.bias = node.inputs.size() > 2}};
  } else {
    whole.call.spec = PoolSpec{dims[0], dims[1], height, width, attrs.Flag("count_padding")};
  }
  for (int64_t i = 0; i < std::ssize(operands); ++i) {
    if (type(i).dtype == DType::kInt64) return std::nullopt;  // Too many taps to number in a byte.
    const size_t rank = type(i).shape.size();
    const bool is_image = rank > 1 && !(op->filter && i == position(*op->filter));
    (i < std::ssize(node.inputs) ? whole.inputs : whole.outputs)
        .push_back(is_image ? ChannelsLast(rank) : RowMajor(rank));
  }
  return whole;
}

}  // namespace scull
