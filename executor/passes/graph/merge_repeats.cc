// The pass MergeRepeats finds nodes with the same type, inputs and attributes. Such repeats are
// common, because an op's decomposition and its gradient's often compute the same values.
#include <numeric>
#include <unordered_map>

#include "scull/executor/passes/passes.h"
#include "scull/framework/op_def.h"

namespace scull {
namespace {

// Larger tensors count as equal only if they share their memory.
constexpr int64_t kLargestCompared = 1024;

// Equal for two nodes only if they compute the same outputs.
std::string KeyOf(const Node& node) {
  std::string key = node.op.type;
  for (const int id : node.inputs) key += Text(" ", id);
  for (const auto& [name, attr] : node.op.attrs.values()) {
    const std::string text = ToString(attr);
    const auto& tensor = attr.as<Tensor>();
    key += Text(" ", text.size(), ":", text);
    if (tensor.size() > kLargestCompared) {
      key += Text("@", reinterpret_cast<uintptr_t>(tensor.bytes()));
    } else if (tensor.size() > 0) {
      key.append(reinterpret_cast<const char*>(tensor.bytes()), tensor.byte_size());
    }
  }
  return key;
}

}  // namespace

void MergeRepeats(Computation& computation) {
  std::vector<int> first_of(computation.graph.values.size());
  std::iota(first_of.begin(), first_of.end(), 0);
  std::unordered_map<std::string, const Node*> seen;
  const std::vector<bool> live = computation.LiveNodes();
  for (size_t index = 0; index < live.size(); ++index) {
    if (!live[index]) continue;
    Node& node = computation.graph.nodes[index];
    for (int& id : node.inputs) id = first_of[id];
    // Operands that are equal on this rank may not be on another.
    if (node.def->writes_state() || node.op.type == "all_reduce") continue;
    if (IsControl(node.op)) continue;  // A key does not tell one body from another.
    if (node.op.type == "identity" || node.op.type == "stop_gradient") {
      first_of[node.outputs[0]] = node.inputs[0];
      continue;
    }
    const Node& first = *seen.try_emplace(KeyOf(node), &node).first->second;
    for (size_t i = 0; i < node.outputs.size(); ++i) first_of[node.outputs[i]] = first.outputs[i];
  }
  for (int& id : computation.fetches) id = first_of[id];
}

}  // namespace scull
