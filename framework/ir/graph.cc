#include "scull/framework/ir/graph.h"

#include <algorithm>

#include "scull/framework/op_def.h"

namespace scull {
namespace {

std::string UniqueOpName(Graph& graph, const std::string& wanted) {
  std::string name = wanted;
  while (!graph.op_names.try_emplace(name, 0).second) {
    name = Text(wanted, "_", ++graph.op_names[wanted]);
  }
  return name;
}

// Makes `node` the one writer of the state that its output names.
absl::Status AttachWrite(Graph& graph, Node& node, const Type& type) {
  if (node.op.outputs.empty()) return InvalidArgument("its output must name the state to write");
  SCULL_ASSIGN_OR_RETURN(const int id, graph.Lookup(node.op.outputs[0]));
  Value& state = graph.values[id];
  if (state.kind != VarKind::kState) return InvalidArgument("'", state.name, "' is not state");
  if (node.op.type == "assign_rows" && node.inputs[0] != id) {
    return InvalidArgument("its first input must be the state that it writes, '", state.name, "'");
  }
  if (state.writer >= 0) {
    return InvalidArgument("'", state.name, "' is already written by ",
                           Describe(graph.nodes[state.writer].op));
  }
  if (state.type != type) {
    return InvalidArgument("'", state.name, "' is ", state.type, ", but the value is ", type);
  }
  state.writer = static_cast<int>(graph.nodes.size());
  node.outputs = {id};
  return {};
}

// Adds a value for each of the node's outputs.
absl::Status AttachValues(Graph& graph, Node& node, const Types& types) {
  for (size_t i = 0; i < types.size(); ++i) {
    SCULL_RETURN_IF_ERROR(CheckType(types[i]));
    std::string name = i < node.op.outputs.size() ? node.op.outputs[i] : "";
    if (name.empty()) name = graph.FreeName(Text(node.op.name, ":", i));
    const int id = static_cast<int>(graph.values.size());
    if (!graph.value_ids.emplace(name, id).second) {
      return InvalidArgument("'", name,
                             "' is already defined; a value is defined once, and state changes "
                             "only through assign");
    }
    graph.values.push_back({{name, types[i]}, static_cast<int>(graph.nodes.size())});
    node.outputs.push_back(id);
  }
  return {};
}

// Checks a body and fills in what can be inferred, so that its op's shape rule can read the types.
absl::StatusOr<Block> VerifyBody(const Block& body, const OpRegistry& registry) {
  SCULL_ASSIGN_OR_RETURN(const Graph graph, Graph::FromBlock(body, registry));
  for (const Value& value : graph.values) {
    if (value.kind == VarKind::kState)
      return InvalidArgument("a body cannot declare the state '", value.name, "'");
  }
  for (const std::string& name : body.outputs) SCULL_RETURN_IF_ERROR(graph.Lookup(name).status());
  Block complete = graph.ToBlock();
  complete.outputs = body.outputs;
  return complete;
}

// Checks a node against its op's definition, and gives it its outputs.
absl::Status Attach(Graph& graph, Node& node) {
  node.def = graph.registry.Find(node.op.type);
  if (node.def == nullptr) {
    return absl::UnimplementedError(
        Text("no such op is registered", DidYouMean(node.op.type, graph.registry.Names())));
  }
  const Types inputs = graph.TypesOf(node.inputs);
  SCULL_ASSIGN_OR_RETURN(node.op.attrs, node.def->CompleteAttrs(node.op.attrs));
  for (const auto& [name, attr] : node.op.attrs.values()) {
    if (attr.kind() != AttrKind::kBlock) continue;
    absl::StatusOr<Block> body = VerifyBody(*attr.as<BlockPointer>(), graph.registry);
    if (!body.ok()) return WithContext(body.status(), Text("in its ", name));
    node.op.attrs.Set(name, *std::move(body));
  }
  SCULL_ASSIGN_OR_RETURN(const Types types, node.def->Infer(inputs, node.op.attrs));
  if (node.op.outputs.size() > types.size()) {
    return InvalidArgument("it has ", types.size(), " outputs, not ", node.op.outputs.size());
  }
  return node.def->writes_state() ? AttachWrite(graph, node, types[0])
                                  : AttachValues(graph, node, types);
}

}  // namespace

absl::StatusOr<int> Graph::Declare(const VarDesc& var) {
  absl::Status status = CheckType(var.type);
  if (var.name.empty()) status = InvalidArgument("it needs a name");
  if (value_ids.contains(var.name)) status = InvalidArgument("it is declared twice");
  if (var.kind == VarKind::kState && !IsConstant(var.type.shape)) {
    status = InvalidArgument("state cannot have the symbolic shape ", var.type.shape);
  }
  if (var.trainable && (var.kind != VarKind::kState || !IsFloat(var.type.dtype))) {
    status = InvalidArgument("only float state can be trainable");
  }
  SCULL_RETURN_IF_ERROR(WithContext(status, Text("variable '", var.name, "'")));
  values.push_back({var});
  return value_ids[var.name] = static_cast<int>(values.size()) - 1;
}

absl::StatusOr<int> Graph::AddNode(OpDesc op, std::vector<int> inputs) {
  if (op.name.empty()) op.name = op.scope.empty() ? op.type : Text(op.scope, ".", op.type);
  op.name = UniqueOpName(*this, op.name);
  Node node{.op = std::move(op), .inputs = std::move(inputs)};
  if (const absl::Status status = Attach(*this, node); !status.ok()) {
    std::string operands;
    for (const int id : node.inputs) {
      operands +=
          Text(operands.empty() ? " of " : ", ", "'", values[id].name, "' ", values[id].type);
    }
    return WithContext(status, Describe(node.op) + operands);
  }
  node.op.inputs = std::vector<std::string>();  // The indices stand for these names.
  nodes.push_back(std::move(node));
  return static_cast<int>(nodes.size()) - 1;
}

absl::StatusOr<Graph> Graph::FromBlock(const Block& block, const OpRegistry& registry) {
  Graph graph(registry);
  graph.value_ids.reserve(block.ops.size());
  graph.op_names.reserve(block.ops.size());
  graph.reserved_names.reserve(block.ops.size());
  for (const VarDesc& var : block.vars) {
    if (var.kind != VarKind::kValue) SCULL_RETURN_IF_ERROR(graph.Declare(var).status());
  }
  for (const OpDesc& op : block.ops)
    graph.reserved_names.insert(op.outputs.begin(), op.outputs.end());
  const auto lacks_kind = [](const std::string& name) {
    return InvalidArgument("variable '", name, "' is not computed by any op, or is ",
                           "trainable: give it the kind INPUT or STATE");
  };
  for (const VarDesc& var : block.vars) {
    if (var.kind == VarKind::kValue && var.trainable) return lacks_kind(var.name);
  }
  for (const OpDesc& op : block.ops) {
    std::vector<int> inputs;
    for (const std::string& name : op.inputs) {
      absl::StatusOr<int> id = graph.Lookup(name);
      if (!id.ok() && graph.reserved_names.contains(name)) {
        id = InvalidArgument("'", name, "' is read before the op that defines it");
      } else if (!id.ok() && std::ranges::count(block.vars, name, &VarDesc::name) > 0) {
        return lacks_kind(name);
      }
      if (!id.ok()) return WithContext(id.status(), Describe(op));
      inputs.push_back(*id);
    }
    SCULL_RETURN_IF_ERROR(graph.AddNode(op, std::move(inputs)).status());
  }
  for (const VarDesc& var : block.vars) {
    const int id = graph.Find(var.name);
    if (id < 0) return lacks_kind(var.name);
    if (graph.values[id].type != var.type) {
      return InvalidArgument("variable '", var.name, "' is declared ", var.type, " but is ",
                             graph.values[id].type);
    }
  }
  graph.reserved_names = std::unordered_set<std::string>();  // They are all taken by now.
  return graph;
}

Block Graph::ToBlock(const std::vector<bool>& keep) const {
  Block block;
  for (const Value& value : values) {
    if (value.kind != VarKind::kValue) block.vars.push_back(value);
  }
  for (size_t i = 0; i < nodes.size(); ++i) {
    if (!keep[i]) continue;
    OpDesc& op = block.ops.emplace_back(nodes[i].op);
    op.inputs.clear();
    op.outputs.clear();
    for (const int id : nodes[i].inputs) op.inputs.push_back(values[id].name);
    for (const int id : nodes[i].outputs) {
      op.outputs.push_back(values[id].name);
      if (values[id].kind == VarKind::kValue) block.vars.push_back(values[id]);
    }
  }
  return block;
}

int Graph::AddStandIn(const std::string& name, const Type& type) {
  const int id = static_cast<int>(values.size());
  values.push_back({{FreeName(name), type}});
  value_ids[values.back().name] = id;
  return id;
}

std::string Graph::FreeName(std::string name) const {
  while (value_ids.contains(name) || reserved_names.contains(name)) name += '_';
  return name;
}

Types Graph::TypesOf(const std::vector<int>& ids) const {
  Types types;
  for (const int id : ids) types.push_back(values[id].type);
  return types;
}

const Node* Graph::ProducerOf(int value) const {
  return values[value].producer < 0 ? nullptr : &nodes[values[value].producer];
}

int Graph::Unaliased(int value) const {
  while (ProducerOf(value) != nullptr && ProducerOf(value)->op.type == "identity")
    value = ProducerOf(value)->inputs[0];
  return value;
}

const Node* Graph::ProducerOf(int value, const std::string& type) const {
  const Node* node = ProducerOf(type == "identity" ? value : Unaliased(value));
  return node != nullptr && node->op.type == type ? node : nullptr;
}

int Graph::Find(const std::string& name) const {
  const auto found = value_ids.find(name);
  return found == value_ids.end() ? -1 : found->second;
}

absl::StatusOr<int> Graph::Lookup(const std::string& name) const {
  if (const int id = Find(name); id >= 0) return id;
  return absl::NotFoundError(
      Text("there is no variable '", name, "'", DidYouMean(name, NamesOf(values))));
}

std::vector<bool> Graph::Needed(std::vector<bool> roots) const {
  for (size_t i = nodes.size(); i-- > 0;) {
    if (!roots[i]) continue;
    for (const int id : nodes[i].inputs) {
      if (values[id].producer >= 0) roots[values[id].producer] = true;
    }
  }
  return roots;
}

std::string Describe(const OpDesc& op) {
  if (op.name.empty() || op.name == op.type) return Text("op '", op.type, "'");
  return Text("op '", op.name, "' (", op.type, ")");
}

}  // namespace scull
