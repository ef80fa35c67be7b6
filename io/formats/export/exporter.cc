#include "scull/io/formats/export/exporter.h"

#include <algorithm>
#include <limits>

#include "scull/framework/ir/half_ops.h"

namespace scull::exporting {
namespace {

const Rule* FindRule(const std::string& type) {
  static const Rules rules = [] {
    Rules all;
    for (const auto family : {ElementWiseRules, StructureRules, ControlRules, ReductionRules,
                              LayerRules, RecurrentRules}) {
      all.merge(family());
    }
    return all;
  }();
  const auto found = rules.find(type);
  return found == rules.end() ? nullptr : &found->second;
}

// The first input whose type is the one that the op works on. A condition comes before it.
size_t FirstDataInput(const OpUse& op) { return op.type() == "where" ? 1 : 0; }

// As the executor does, it computes in float32 and rounds the results. ONNX Runtime has few
// kernels for 16-bit floats in any case.
Vars InFloat32(const OpUse& op) {
  Vars results = op.builder().OpOutputs(op.type(), WidenHalves(op.inputs()), op.attrs());
  for (size_t i = 0; i < results.size(); ++i)
    results[i] = Cast(results[i], op.output_types()[i].dtype);
  return results;
}

Vars ApplyRule(const OpUse& op) {
  if (const Var fused = Fused(op)) return {fused};
  const Rule* rule = FindRule(op.type());
  if (rule == nullptr) return {};
  const DType dtype = op.x(FirstDataInput(op)).dtype();
  if (rule->takes == Takes::kAll || dtype == DType::kFloat32) return rule->build(op);
  if (rule->takes == Takes::kFloat32) return {};
  if (IsFloat(dtype)) return rule->build(op);
  if (rule->takes == Takes::kFloats) return {};
  const bool wide = dtype == DType::kInt32 || dtype == DType::kInt64;
  return wide ? rule->build(op) : Widened(op, rule->takes);
}

}  // namespace

Vars Widened(const OpUse& op, Takes takes) {
  const DType dtype = op.x(FirstDataInput(op)).dtype();
  // Adding 2^63, with wrapping, puts uint64 in the order of int64, and adding it again undoes that.
  const auto turned = [&](const Var& x) {
    const bool turns = takes == Takes::kOrdered && dtype == DType::kUInt64;
    return turns ? x + std::numeric_limits<int64_t>::min() : x;
  };
  Vars inputs = op.inputs();
  for (size_t i = FirstDataInput(op); i < inputs.size(); ++i) {
    inputs[i] = turned(Cast(inputs[i], DType::kInt64));
  }
  const Var y = op.builder().Op(op.type(), inputs, op.attrs());
  return {op.result().dtype == dtype ? Cast(turned(y), dtype) : y};
}

absl::StatusOr<OnnxContents> Exporter::Run(const Program& program, const TensorMap& weights,
                                           int opset, const std::vector<Binding>& inputs,
                                           const std::vector<Binding>& outputs) {
  SCULL_ASSIGN_OR_RETURN(Graph graph, Graph::FromBlock(program.desc().block, program.registry()));
  Exporter exporter(std::move(graph), opset);
  const Editor& editor = exporter.editor_;
  const auto var_of = [&](const Binding& port) { return editor.builder().Find(port.var); };

  std::vector<Port> input_ports, output_ports;
  for (const Binding& input : inputs) {
    input_ports.push_back({input.name, exporter.inputs_.emplace_back(var_of(input)).type()});
    if (exporter.assembler_.UniqueName(input.name) != input.name) {
      return InvalidArgument("two inputs would be named '", input.name, "'");
    }
    exporter.names_[editor.graph().Find(input.var)] = input.name;
  }
  Vars results;
  std::vector<bool> shares_name;
  for (const Binding& output : outputs) {
    output_ports.push_back({output.name, results.emplace_back(var_of(output)).type()});
    shares_name.push_back(exporter.assembler_.UniqueName(output.name) != output.name);
  }
  OnnxContents exported;
  for (const VarDesc& state : program.VarsOfKind(VarKind::kState)) {
    const std::string name = exporter.assembler_.UniqueName(state.name);
    exported.weights.emplace_back(name, weights.at(state.name));
    exporter.names_[editor.graph().Find(state.name)] = name;
  }

  exporter.assembler_.Open();
  const Names names = exporter.NamesOf(results);
  SCULL_RETURN_IF_ERROR(editor.builder().status());
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (shares_name[i] && names[i] != outputs[i].name) {
      return InvalidArgument("the output '", outputs[i].name,
                             "' has the name of another input or output, which ONNX forbids");
    }
  }
  exported.graph = exporter.assembler_.Close("main", input_ports, output_ports, names);
  const std::set<std::string> read = NamesRead(exported.graph);
  std::erase_if(exported.weights, [&](const auto& weight) { return !read.contains(weight.first); });
  return exported;
}

Vars Exporter::Emit(const std::string& type, const Types& results, const Vars& inputs,
                    const Attrs& attrs, std::vector<OnnxGraph> bodies) {
  const Names names =
      assembler_.Add({type, Text(label_, "/", type), NamesOf(inputs), {}, attrs, std::move(bodies)},
                     results.size());
  Vars outputs;
  for (size_t i = 0; i < results.size(); ++i) outputs.push_back(StandFor({names[i], results[i]}));
  return outputs;
}

OnnxGraph Exporter::Body(const std::string& name, const Types& arguments,
                         const BodyFunction& function) {
  const auto port = [&](const char* kind, const Type& type) {
    return Port{assembler_.UniqueName(Text(label_, "/", name, "_", kind)), type};
  };
  std::vector<Port> inputs, outputs;
  Vars stand_ins;
  for (const Type& type : arguments) {
    stand_ins.push_back(StandFor(inputs.emplace_back(port("input", type))));
  }
  assembler_.Open();
  const Vars results = function(stand_ins);
  for (const Var& result : results) outputs.push_back(port("output", result.type()));
  return assembler_.Close(name, inputs, outputs, NamesOf(results));
}

Var Exporter::Symbol(const std::string& symbol) {
  for (const Var& input : inputs_) {
    const Shape shape = input.shape();
    const auto axis = std::ranges::find(shape, symbol, &Dim::symbol);
    if (axis == shape.end()) continue;
    const Var sizes = Emit("Shape", {{DType::kInt64, {shape.size()}}}, {input})[0];
    const Var index = editor_.builder().Constant(Tensor::Scalar<int64_t>(axis - shape.begin()));
    return Emit("Gather", {{DType::kInt64}}, {sizes, index})[0];
  }
  return editor_.builder().Fail(InvalidArgument("no input has an axis of size '", symbol, "'"));
}

std::string Exporter::NameOf(const Var& var) {
  const int wanted = editor_.IdOf(var);
  if (!editor_.builder().status().ok()) return "";
  const Graph& graph = editor_.graph();
  std::set<int> missing;  // A value's number is above those of the values that it needs.
  for (std::vector<int> stack = {wanted}; !stack.empty();) {
    const int id = stack.back();
    stack.pop_back();
    if (names_.contains(id) || !missing.insert(id).second) continue;
    const std::vector<int>& inputs = graph.ProducerOf(id)->inputs;
    stack.insert(stack.end(), inputs.begin(), inputs.end());
  }
  for (const int id : missing) {
    if (editor_.builder().status().ok() && !names_.contains(id)) Export(id);
  }
  return names_[wanted];
}

Names Exporter::NamesOf(const Vars& vars) {
  Names names;
  for (const Var& var : vars) names.push_back(var ? NameOf(var) : "");
  return names;
}

void Exporter::Export(int id) {
  constexpr int kDeepestExpansion = 128;
  const int producer = editor_.graph().values[id].producer;
  const Node& node = editor_.graph().nodes[producer];
  if (depth_ == 0) label_ = node.op.scope;
  // An error names the program's own op, and not the ops that it has been expanded into.
  const auto at = editor_.builder().At(depth_ == 0 ? Describe(node.op) : editor_.place());
  if (depth_ == kDeepestExpansion) {
    editor_.builder().Fail(InvalidArgument("its decomposition leads back to itself"));
    return;
  }
  ++depth_;
  const Builder::Guard shallower([this] { --depth_; });
  Vars inputs;
  for (const int input : node.inputs) inputs.push_back(editor_.VarOf(input));
  const Types types = editor_.graph().TypesOf(node.outputs);

  Vars& results = results_[producer];
  const size_t index = std::ranges::find(node.outputs, id) - node.outputs.begin();
  if (index >= results.size()) {
    const OpContext op(editor_.builder(), node.op, inputs, types);
    const OpUse use(*this, op, node.op.type, index);
    Vars more = NeedsWidening(editor_.graph(), node) ? InFloat32(use) : ApplyRule(use);
    if (index >= more.size() && node.def->decomposition()) {
      const Vars all = editor_.Decompose(node);
      more.insert(more.end(), all.begin() + std::ssize(more), all.end());
    }
    results = std::move(more);
  }
  if (index >= results.size()) {
    editor_.builder().Fail(absl::UnimplementedError(Text("ONNX has no form for ", node.op.type)));
    return;
  }
  names_[id] = NameOf(results[index]);
}

Var Exporter::StandFor(const Port& value) {
  Var stand_in = editor_.StandIn(value.name, value.type);
  names_[editor_.IdOf(stand_in)] = value.name;
  return stand_in;
}

}  // namespace scull::exporting
