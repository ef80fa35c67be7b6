#include "scull/io/formats/traits/axis_uses.h"

#include <algorithm>
#include <set>

#include "scull/io/formats/import/net_walk.h"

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

}  // namespace scull
