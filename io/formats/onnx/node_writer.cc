#include "scull/io/formats/onnx/node_writer.h"

#include <algorithm>
#include <iterator>
#include <utility>

namespace scull {

std::vector<Net*> NetAndBodies(Net& net) {
  std::vector<Net*> nets = {&net};
  ForEachNode(net,
              [&](NetNode& node) { std::ranges::copy(BodiesOf(node), std::back_inserter(nets)); });
  std::ranges::reverse(nets);
  return nets;
}

void NodeWriter::RewriteNodes(Net& net, const std::function<void(NodeWriter&)>& rewrite) {
  const std::vector<Net*> nets = NetAndBodies(net);
  std::set<std::string> names;
  for (const auto& [name, weight] : net.weights) names.insert(name);
  for (const Net* part : nets) {
    for (const NetInput& input : part->inputs) names.insert(input.name);
    for (const NetNode& node : part->nodes) names.insert(node.outputs.begin(), node.outputs.end());
  }
  for (Net* part : nets) {
    for (NetNode& node : std::exchange(part->nodes, {})) {
      NodeWriter writer(net, names, std::move(node));
      rewrite(writer);
      if (writer.added_.empty()) part->nodes.push_back(std::move(writer.node_));
      std::ranges::move(writer.added_, std::back_inserter(part->nodes));
    }
  }
}

std::string NodeWriter::input(size_t index) const {
  return index < node_.inputs.size() ? node_.inputs[index] : "";
}

std::string NodeWriter::output(size_t index) const {
  return index < node_.outputs.size() ? node_.outputs[index] : "";
}

std::string NodeWriter::NewName() {
  for (int number = 1;; ++number) {
    std::string name = Text(output(0), "@", number);
    if (names_.insert(name).second) return name;
  }
}

std::string NodeWriter::Constant(const Tensor& value) {
  std::string name = NewName();
  outermost_.weights[name] = {.value = value, .was_node = true};
  return name;
}

std::string NodeWriter::Add(const std::string& type, Strings inputs, NetAttrs attrs) {
  std::string name = NewName();
  AddGiving({name}, type, std::move(inputs), std::move(attrs));
  return name;
}

void NodeWriter::AddGiving(Strings outputs, const std::string& type, Strings inputs,
                           NetAttrs attrs) {
  added_.push_back({.type = type,
                    .name = node_.name,
                    .inputs = std::move(inputs),
                    .outputs = std::move(outputs),
                    .attrs = std::move(attrs),
                    .origin = Describe(node_)});
}

void NodeWriter::Finish(const std::string& type, Strings inputs, NetAttrs attrs) {
  AddGiving(node_.outputs, type, std::move(inputs), std::move(attrs));
}

}  // namespace scull
