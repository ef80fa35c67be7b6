// Takes out of a Loop the values that it only passes from turn to turn unchanged. Its body then
// reads them from outside, so a weight among them is seen to be a weight.
#include <algorithm>
#include <set>

#include "scull/io/formats/onnx/node_writer.h"
#include "scull/io/formats/onnx/rewrites.h"

namespace scull {
namespace {

// A Loop and its body both take a count and a condition before the carried values. The body gives
// the condition before them.
constexpr int kFirstCarriedInput = 2, kFirstCarriedBodyOutput = 1;

Net* BodyOf(const NetNode& node) {
  const auto* body = FindAttr<std::shared_ptr<Net>>(node, "body");
  return node.type == "Loop" && body != nullptr ? body->get() : nullptr;
}

// Whether `value` is `source` under any number of other names.
bool IsCopyOf(const Net& body, std::string value, const std::string& source) {
  for (auto node = body.nodes.rbegin(); node != body.nodes.rend(); ++node) {
    if (node->type == "Identity" && node->outputs == Strings{value} && node->inputs.size() == 1)
      value = node->inputs[0];
  }
  return value == source;
}

// Makes all that read the body's input `inner` read `outer` instead.
void Redirect(Net& body, const std::string& inner, const std::string& outer) {
  for (Net* part : NetAndBodies(body)) {
    std::ranges::replace(part->outputs, inner, outer);
    for (NetNode& node : part->nodes) std::ranges::replace(node.inputs, inner, outer);
  }
}

// Returns Identity nodes that give the outputs which the loop has lost.
std::vector<NetNode> Hoist(NetNode& loop, Net& body) {
  std::vector<NetNode> copies;
  const int carried = static_cast<int>(loop.inputs.size()) - kFirstCarriedInput;
  if (body.inputs.size() != loop.inputs.size() || std::ssize(body.outputs) <= carried ||
      std::ssize(loop.outputs) < carried) {
    return copies;  // The Loop's rule will name the fault.
  }
  for (int i = carried - 1; i >= 0; --i) {
    const std::string outer = loop.inputs[kFirstCarriedInput + i];
    const std::string inner = body.inputs[kFirstCarriedInput + i].name;
    if (!IsCopyOf(body, body.outputs[kFirstCarriedBodyOutput + i], inner)) continue;
    copies.push_back({"Identity", loop.name, {outer}, {loop.outputs[i]}});
    loop.inputs.erase(loop.inputs.begin() + kFirstCarriedInput + i);
    loop.outputs.erase(loop.outputs.begin() + i);
    body.inputs.erase(body.inputs.begin() + kFirstCarriedInput + i);
    body.outputs.erase(body.outputs.begin() + kFirstCarriedBodyOutput + i);
    Redirect(body, inner, outer);
  }
  return copies;
}

void HoistFromLoopsOf(Net& net) {
  std::vector<NetNode> copies;
  for (NetNode& node : net.nodes) {
    if (Net* body = BodyOf(node)) std::ranges::move(Hoist(node, *body), std::back_inserter(copies));
  }
  if (copies.empty()) return;
  // A copy of a weight would be listed as a weight of its own, so only those that are read stay.
  std::set<std::string> read = ValuesRead(net);
  for (const NetNode& copy : copies) read.insert(copy.inputs[0]);
  for (NetNode& copy : copies) {
    if (read.contains(copy.outputs[0])) net.nodes.push_back(std::move(copy));
  }
}

}  // namespace

void HoistLoopInvariants(Net& net) {
  for (Net* part : NetAndBodies(net)) HoistFromLoopsOf(*part);
}

}  // namespace scull
