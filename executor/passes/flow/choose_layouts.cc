// The pass ChooseLayouts walks the nodes in order and keeps a View for each value. A view op only
// changes that View. An element-wise op becomes a map, and any other op is written by its
// KernelDef, which asks for the layouts that it needs.
#include "scull/executor/passes/flow/flow_writer.h"
#include "scull/executor/passes/passes.h"
#include "scull/framework/op_def.h"

namespace scull {
namespace {

View Iota(const Ints& dims, int axis) {
  View view{View::kIndex, 0, dims, Ints(dims.size())};
  view.strides[axis] = 1;
  return view;
}

View Reshape(const View& x, const Ints& dims, FlowWriter& out) {
  if (std::optional<View> view = x.Reshaped(dims)) return *std::move(view);
  return *out.RowMajorOf(x).Reshaped(dims);
}

View Slice(View view, const Ints& dims, int axis, const Attrs& attrs) {
  view.dims = dims;
  if (view.size() == 0) return view;
  view.offset += attrs.ShapeOf("range")[0].value() * view.strides[axis];
  if (dims[axis] > 1) view.strides[axis] *= attrs.Int("step");
  return view;
}

// The result of an op that needs no kernel, because it is a constant or another view of its input.
std::optional<View> AsView(const OpDesc& op, const Views& in, const Ints& dims, FlowWriter& out) {
  const auto axis = [&] { return *ResolveAxis(op.attrs.Int("axis"), dims.size()); };
  if (op.type == "constant") return out.Constant(op.attrs.TensorOf("value"));
  if (op.type == "dim") return out.Constant(Tensor::Scalar(op.attrs.ShapeOf("size")[0].value()));
  if (op.type == "iota") return Iota(dims, axis());
  if (op.type == "identity" || op.type == "stop_gradient") return in[0];
  if (op.type == "reshape") return Reshape(in[0], dims, out);
  if (op.type == "transpose") return in[0].Transposed(op.attrs.IntList("order"));
  if (op.type == "broadcast") return in[0].BroadcastTo(dims);
  if (op.type == "slice") return Slice(in[0], dims, axis(), op.attrs);
  return std::nullopt;
}

// Writes the steps of one node, and records the views of its outputs.
absl::Status Translate(const Graph& graph, const Node& node, bool keep_layouts, FlowWriter& out,
                       Views& views) {
  Views inputs;
  for (const int id : node.inputs) inputs.push_back(views[id]);
  View& first = views[node.outputs[0]];
  const Type& type = graph.values[node.outputs[0]].type;

  if (node.op.type == "assign_rows") {
    out.WriteStateRows(first, inputs[1], inputs[2]);
  } else if (node.def->writes_state()) {
    out.WriteState(first, inputs[0], inputs.size() > 1 ? &inputs[1] : nullptr);
  } else if (const std::optional<Scalar> instruction = node.def->instruction()) {
    first = out.ElementWise(*instruction, type.dtype, ToInts(type.shape), inputs);
  } else if (const std::optional<View> view = AsView(node.op, inputs, ToInts(type.shape), out)) {
    first = *view;
  } else {
    const std::optional<KernelCall> call = kernels::CallFor(graph, node);
    if (!call) return absl::InternalError("it has neither a kernel nor a decomposition");
    SCULL_ASSIGN_OR_RETURN(const Views outputs,
                           call->kernel->write(kernels::UseOf(graph, node), *call, inputs, out));
    // Only fast kernels choose layouts of their own.
    const bool undoes_layout = !keep_layouts && call->kernel->claim != nullptr;
    for (size_t i = 0; i < outputs.size(); ++i)
      views[node.outputs[i]] = undoes_layout ? out.RowMajorOf(outputs[i]) : outputs[i];
  }
  return {};
}

// The step of a loop or a branch has every operand row-major.
void WriteControl(const Graph& graph, const Node& node, std::shared_ptr<const Control> control,
                  FlowWriter& out, Views& views) {
  Step step{.name = node.op.name,
            .call = {node.op.type == "cond" ? &kernels::kBranch : &kernels::kLoop},
            .control = std::move(control)};
  for (const int id : node.inputs) step.inputs.push_back(out.RowMajorOf(views[id]));
  for (const int id : node.outputs) {
    const Type& type = graph.values[id].type;
    views[id] = out.Temporary(type.dtype, ToInts(type.shape), RowMajor(type.shape.size()));
    if (views[id].size() > 0) step.outputs.push_back(views[id].buffer);
  }
  out.flow().steps.push_back(std::move(step));
}

}  // namespace

absl::StatusOr<Flow> ChooseLayouts(const Computation& computation, bool keep_layouts) {
  const Graph& graph = computation.graph;
  FlowWriter out(keep_layouts);
  Views views(graph.values.size());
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
    if (IsControl(node.op)) {
      WriteControl(graph, node, computation.controls.at(static_cast<int>(i)), out, views);
      continue;
    }
    const absl::Status status = Translate(graph, node, keep_layouts, out, views);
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
