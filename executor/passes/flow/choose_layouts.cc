#include <algorithm>
#include <cstring>
#include <map>

#include "scull/executor/passes/flow/flow_writer.h"
#include "scull/executor/passes/flow/whole_ops.h"
#include "scull/executor/passes/passes.h"

namespace scull {
namespace {

// One primitive node: its operands as views, and the type of its result.
struct Use {
  FlowWriter& out;
  const Attrs& attrs;
  const std::vector<View>& x;
  DType dtype;
  Ints dims;

  int axis() const { return *ResolveAxis(attrs.Int("axis"), dims.size()); }
  // Runs a kernel that writes the result row-major.
  View Emit(Kernel kernel, const KernelSpec& spec, std::vector<View> inputs) const {
    View result = out.Temporary(dtype, dims, RowMajor(dims.size()));
    out.Emit({kernel, spec}, std::move(inputs), {result});
    return result;
  }
};
using Result = absl::StatusOr<View>;

int64_t ProductOf(const Ints& dims, size_t begin, size_t end) {
  return ElementCount({dims.data() + begin, dims.data() + end});
}

absl::Status CheckRank(const Ints& dims) {
  if (std::ssize(dims) <= kMaxRank) return {};
  return absl::UnimplementedError(Text("shape ", dims, " has more than ", kMaxRank, " axes"));
}

Result Constant(const Use& use) {
  const Buffer buffer{Buffer::Kind::kConstant, use.dtype, use.dims, "",
                      use.attrs.TensorOf("value")};
  return use.out.Add(buffer, RowMajor(use.dims.size()));
}

Result Iota(const Use& use) {
  View view{View::kIndex, 0, use.dims, Ints(use.dims.size())};
  view.strides[use.axis()] = 1;
  return view;
}

Result DimValue(const Use& use) {
  const Tensor value = Tensor::Scalar(use.attrs.ShapeOf("size")[0].value());
  return use.out.Add({Buffer::Kind::kConstant, DType::kInt64, {}, "", value}, {});
}

Result Reshape(const Use& use) {
  if (std::optional<View> view = use.x[0].Reshaped(use.dims)) return *std::move(view);
  return *use.out.RowMajorOf(use.x[0]).Reshaped(use.dims);
}

Result Slice(const Use& use) {
  View view = use.x[0];
  int64_t& stride = view.strides[use.axis()];
  view.dims = use.dims;
  if (view.size() > 0) view.offset += use.attrs.ShapeOf("range")[0].value() * stride;
  if (view.size() > 0 && view.dims[use.axis()] > 1) stride *= use.attrs.Int("step");
  return view;
}

// Works in the operand's own layout, with one step for each run of reduced axes.
template <Scalar kOp>
Result Reduce(const Use& use) {
  const AxisOrder order = use.x[0].NaturalOrder();
  View view = use.out.Dense(use.x[0], order);
  std::vector<bool> reduced(order.size());
  for (const int64_t axis : use.attrs.IntList("axes"))
    reduced[*ResolveAxis(axis, order.size())] = true;
  for (size_t begin = 0; begin < order.size(); ++begin) {
    const Ints physical = view.Transposed(order).dims;
    if (!reduced[order[begin]] || physical[begin] == 1) continue;
    Ints dims = view.dims;
    size_t end = begin;
    for (; end < order.size() && (reduced[order[end]] || physical[end] == 1); ++end)
      dims[order[end]] = 1;
    const View result = use.out.Temporary(use.dtype, dims, order);
    const ReduceSpec spec{kOp, use.dtype, ProductOf(physical, 0, begin),
                          ProductOf(physical, begin, end),
                          ProductOf(physical, end, physical.size())};
    use.out.Emit({Kernel::kReduce, spec}, {view}, {result});
    view = result;
  }
  return *view.Reshaped(use.dims);
}

// `Spec` starts with `leading` and ends with outer, length and inner.
template <typename Spec>
Result AlongAxis(const Use& use, Kernel kernel, auto... leading) {
  const size_t axis = use.axis();
  const Spec spec{leading..., ProductOf(use.dims, 0, axis), use.dims[axis],
                  ProductOf(use.dims, axis + 1, use.dims.size())};
  return use.Emit(kernel, spec, {use.out.RowMajorOf(use.x[0])});
}

Result Matmul(const Use& use) {
  const Ints batch(use.dims.begin(), use.dims.end() - 2);
  SCULL_RETURN_IF_ERROR(CheckRank(batch));
  const auto operand = [&](int index, const char* transposed) {
    View view = use.out.InMemory(use.x[index]);
    if (use.attrs.Flag(transposed)) {
      std::swap(view.dims.end()[-1], view.dims.end()[-2]);
      std::swap(view.strides.end()[-1], view.strides.end()[-2]);
    }
    Ints dims = batch;
    dims.insert(dims.end(), view.dims.end() - 2, view.dims.end());
    View full = view.BroadcastTo(dims);
    // A lone row or column is as good as contiguous.
    for (const int axis : {-1, -2}) full.strides.end()[axis] += full.dims.end()[axis] == 1 ? 1 : 0;
    return full;
  };
  const View a = operand(0, "transpose_a");
  const View b = operand(1, "transpose_b");
  const auto batch_strides = [](const View& view) {
    return ToStrides({view.strides.begin(), view.strides.end() - 2});
  };
  const MatmulSpec spec{use.dtype,           ToExtent(batch),     batch_strides(a),
                        batch_strides(b),    a.dims.end()[-2],    b.dims.back(),
                        a.dims.back(),       a.strides.end()[-2], a.strides.back(),
                        b.strides.end()[-2], b.strides.back()};
  return use.Emit(Kernel::kMatmul, spec, {a, b});
}

Result Indexed(const Use& use, Kernel kernel, const Ints& list, const Ints& table) {
  const View index = use.out.InMemory(use.x[1]).BroadcastTo(list);
  // The axes on each side of the indexed one merge as far as the index's strides allow.
  View merged;
  const auto append = [&](int64_t begin, int64_t end) {
    const Ints dims(list.begin() + begin, list.begin() + end);
    std::vector<View> part = {
        {0, 0, dims, {index.strides.begin() + begin, index.strides.begin() + end}}};
    std::ranges::copy(Coalesce(dims, part), std::back_inserter(merged.dims));
    std::ranges::copy(part[0].strides, std::back_inserter(merged.strides));
  };
  append(0, use.axis());
  const auto axis = static_cast<int32_t>(merged.dims.size());
  merged.dims.push_back(list[use.axis()]);
  merged.strides.push_back(index.strides[use.axis()]);
  append(use.axis() + 1, std::ssize(list));
  SCULL_RETURN_IF_ERROR(CheckRank(merged.dims));
  const IndexedSpec spec{use.dtype, ToExtent(merged.dims), axis, table[use.axis()],
                         ToStrides(merged.strides)};
  return use.Emit(kernel, spec, {use.out.RowMajorOf(use.x[0]), index});
}

Result Windowed(const Use& use, Kernel kernel, const Ints& image) {
  const std::vector<WindowDim> window =
      *ResolveWindow(ToShape(image), use.attrs.IntList("kernel"), use.attrs);
  UnfoldSpec spec{use.dtype, static_cast<int32_t>(window.size()), image[0] * image[1]};
  std::ranges::transform(window, spec.axes, ToWindowAxis);
  SCULL_ASSIGN_OR_RETURN(const Tensor fill,
                         Tensor::Scalar(use.attrs.Float("fill")).Cast(use.dtype));
  std::memcpy(&spec.fill_bits, fill.bytes(), fill.byte_size());
  return use.Emit(kernel, spec, {use.out.RowMajorOf(use.x[0])});
}

// No kernel can leave its operands' bounds, so the result's readers need not wait for the check.
Result Check(const Use& use) {
  Step step{.call = {Kernel::kCheck}, .message = use.attrs.String("message")};
  for (size_t i = 1; i < use.x.size(); ++i) step.inputs.push_back(use.out.RowMajorOf(use.x[i]));
  use.out.Emit(std::move(step));
  return use.x[0];
}

Result AllReduce(const Use& use) {
  return use.Emit(Kernel::kReceive, {},
                  {use.Emit(Kernel::kSend, {}, {use.out.RowMajorOf(use.x[0])})});
}

const std::map<std::string, Result (*)(const Use&)>& Rules() {
  using U = const Use&;
  static const std::map<std::string, Result (*)(U)> rules = {
      {"constant", Constant},
      {"iota", Iota},
      {"dim", DimValue},
      {"identity", [](U use) -> Result { return use.x[0]; }},
      {"stop_gradient", [](U use) -> Result { return use.x[0]; }},
      {"reshape", Reshape},
      {"transpose",
       [](U use) -> Result { return use.x[0].Transposed(use.attrs.IntList("order")); }},
      {"broadcast", [](U use) -> Result { return use.x[0].BroadcastTo(use.dims); }},
      {"slice", Slice},
      {"reduce_sum", Reduce<Scalar::kAdd>},
      {"reduce_max", Reduce<Scalar::kMax>},
      {"reduce_min", Reduce<Scalar::kMin>},
      {"cumsum", [](U use) { return AlongAxis<CumSumSpec>(use, Kernel::kCumSum, use.dtype); }},
      {"argsort",
       [](U use) {
         return AlongAxis<ArgSortSpec>(use, Kernel::kArgSort, use.out.dtype(use.x[0]),
                                       use.attrs.Flag("descending"));
       }},
      {"matmul", Matmul},
      {"gather", [](U use) { return Indexed(use, Kernel::kGather, use.dims, use.x[0].dims); }},
      {"scatter", [](U use) { return Indexed(use, Kernel::kScatter, use.x[0].dims, use.dims); }},
      {"unfold", [](U use) { return Windowed(use, Kernel::kUnfold, use.x[0].dims); }},
      {"fold", [](U use) { return Windowed(use, Kernel::kFold, use.dims); }},
      {"check", Check},
      {"all_reduce", AllReduce},
  };
  return rules;
}

std::vector<View> WriteDense(const Graph& graph, const Node& node, const WholeOp& whole,
                             std::vector<View> inputs, FlowWriter& out) {
  for (size_t i = 0; i < inputs.size(); ++i) inputs[i] = out.Dense(inputs[i], whole.inputs[i]);
  std::vector<View> outputs;
  for (const int id : node.outputs) {
    const Type& output = graph.values[id].type;
    outputs.push_back(
        out.Temporary(output.dtype, ToInts(output.shape), whole.outputs[outputs.size()]));
  }
  out.Emit(whole.call, inputs, outputs);
  return outputs;
}

// Writes the steps of one node, and records the views of its outputs.
absl::Status Translate(const Graph& graph, const Node& node, FlowWriter& out,
                       std::vector<View>& views) {
  std::vector<View> inputs;
  for (const int id : node.inputs) inputs.push_back(views[id]);
  View& first = views[node.outputs[0]];
  const Type& type = graph.values[node.outputs[0]].type;

  if (node.op.type == "assign_rows") {
    out.WriteStateRows(first, inputs[1], inputs[2]);
  } else if (node.def->writes_state()) {
    out.WriteState(first, inputs[0], inputs.size() > 1 ? &inputs[1] : nullptr);
  } else if (const std::optional<Scalar> instruction = node.def->instruction()) {
    first = out.ElementWise(*instruction, type.dtype, ToInts(type.shape), inputs);
  } else if (const std::optional<WholeOp> whole = AsWholeOp(graph, node)) {
    const std::vector<View> outputs =
        whole->write ? whole->write(out, inputs) : WriteDense(graph, node, *whole, inputs, out);
    for (size_t i = 0; i < outputs.size(); ++i) views[node.outputs[i]] = out.Result(outputs[i]);
  } else {
    const Use use{out, node.op.attrs, inputs, type.dtype, ToInts(type.shape)};
    SCULL_ASSIGN_OR_RETURN(first, Rules().at(node.op.type)(use));
  }
  return {};
}

}  // namespace

absl::StatusOr<Flow> ChooseLayouts(const Computation& computation, bool keep_layouts) {
  const Graph& graph = computation.graph;
  FlowWriter out(keep_layouts);
  std::vector<View> views(graph.values.size());
  for (size_t id = 0; id < views.size(); ++id) {
    const Value& value = graph.values[id];
    if (value.kind == VarKind::kValue) continue;
    const auto kind = value.kind == VarKind::kInput ? Buffer::Kind::kFeed : Buffer::Kind::kState;
    views[id] = out.Add({kind, value.type.dtype, ToInts(value.type.shape), value.name},
                        RowMajor(value.type.shape.size()));
  }
  const std::vector<bool> live = computation.LiveNodes();
  for (size_t i = 0; i < live.size(); ++i) {
    if (!live[i]) continue;
    const Node& node = graph.nodes[i];
    out.set_name(node.op.name);
    const absl::Status status = Translate(graph, node, out, views);
    if (!status.ok()) return WithContext(status, Describe(node.op));
  }
  for (const int id : computation.fetches) {
    out.set_name(graph.values[id].name);
    const int buffer = out.Fetch(views[id]);
    out.flow().fetches.push_back(buffer);
  }
  return std::move(out.flow());
}

}  // namespace scull
