#include "scull/io/formats/import/net_walk.h"

#include <algorithm>

namespace scull {

namespace {

// Whether the node takes each element, or each row along the last axis, by itself.
bool WorksOnLastAxes(const NetNode& node) {
  static const std::set<std::string> types = {
      "Abs",  "Add",     "Cast",     "Clip",      "Div",     "Dropout",  "Elu",    "Erf", "Exp",
      "Gelu", "Greater", "Identity", "LeakyRelu", "Less",    "Log",      "MatMul", "Max", "Min",
      "Mul",  "Neg",     "Pow",      "Relu",      "Sigmoid", "Softplus", "Sqrt",   "Sub", "Tanh"};
  if (node.type != "Softmax" && node.type != "LogSoftmax") return types.contains(node.type);
  return IntAttribute(node, "axis", node.opset >= 13 ? -1 : 1) == -1;
}

// A Reshape gives its result a shape of its own, and a Gemm takes nothing but matrices.
bool SettlesAxes(const NetNode& node) { return node.type == "Reshape" || node.type == "Gemm"; }

}  // namespace

bool IsAny(const NetNode& node, std::initializer_list<std::string_view> types) {
  return std::ranges::find(types, node.type) != types.end();
}

bool IsProduct(const NetNode& node) {
  return IsAny(node, {"Conv", "ConvTranspose", "Gemm", "MatMul"});
}

bool ReadsValues(const NetNode& node) { return !IsAny(node, {"Shape", "Size"}); }

bool IsView(const NetNode& node) {
  return !node.inputs.empty() && IsAny(node, {"Identity", "Reshape", "Flatten", "Squeeze",
                                              "Unsqueeze", "Cast", "CastLike"});
}

bool KeepsAxes(const NetNode& node) {
  if (node.type.starts_with("Reduce") || IsAny(node, {"ArgMax", "ArgMin"}))
    return IntAttribute(node, "keepdims", 1) != 0;
  return ReadsValues(node) &&
         !IsAny(node,
                {"Reshape", "Flatten", "Squeeze", "Unsqueeze", "Transpose", "Gather", "GatherND",
                 "OneHot", "MatMul", "Gemm", "Einsum", "LSTM", "GRU", "RNN", "If", "Loop", "Scan"});
}

bool ReadsChannelsFirst(const NetNode& node) {
  return node.type.ends_with("Pool") ||
         IsAny(node, {"Conv", "ConvTranspose", "ConvInteger", "QLinearConv", "BatchNormalization",
                      "SpaceToDepth"});
}

int64_t IntAttribute(const NetNode& node, const std::string& name, int64_t otherwise) {
  const auto* value = FindAttr<int64_t>(node, name);
  return value == nullptr ? otherwise : *value;
}

Ints PermutationOf(const NetNode& node) {
  const auto* order = FindAttr<Ints>(node, "perm");
  return order == nullptr ? Ints() : *order;
}

bool IgnoresFirstAxisOfOne(const Net& net, const std::string& value) {
  std::set<std::string> affected = {value};
  const auto is_affected = [&](const std::string& name) { return affected.contains(name); };
  for (const NetNode& node : net.nodes) {
    if (SettlesAxes(node) || std::ranges::none_of(ValuesRead(node), is_affected)) continue;
    if (!WorksOnLastAxes(node)) return false;
    affected.insert(node.outputs.begin(), node.outputs.end());
  }
  return true;
}

Producers::Producers(const Net& net) : net_(net) {
  ForEachNode(net, [this](const NetNode& node) {
    for (const std::string& output : node.outputs) {
      if (!output.empty()) nodes_[output] = &node;
    }
  });
}

std::string Producers::Behind(std::string value, bool (*passes)(const NetNode&)) const {
  for (const NetNode* node = Of(value); node != nullptr && passes(*node); node = Of(value))
    value = node->inputs[0];
  return value;
}

const Tensor* Producers::StoredValues(const std::string& value) const {
  return net_.StoredValue(Behind(value, IsView));
}

std::optional<Ints> Producers::StoredSizes(std::string value) const {
  bool is_transposed = false;
  for (const NetNode* node = Of(value); node != nullptr; node = Of(value)) {
    if (node->inputs.empty() ||
        !IsAny(*node, {"Identity", "Cast", "Transpose", "DequantizeLinear"}))
      return std::nullopt;
    if (node->type == "Transpose") is_transposed = !is_transposed;
    value = node->inputs[0];
  }
  const Tensor* weight = net_.StoredValue(value);
  if (weight == nullptr || (is_transposed && weight->rank() != 2)) return std::nullopt;
  Ints sizes = weight->dims();
  if (is_transposed) std::ranges::reverse(sizes);
  return sizes;
}

}  // namespace scull
