#include "scull/io/formats/export/onnx_graph.h"

#include <algorithm>

#include "scull/io/tensors/stored_array.h"

namespace scull::exporting {
namespace {

std::string ContentOf(const OnnxNode& node) {
  std::string content = node.type;
  const auto append = [&](std::string_view part) { content += Text(" ", part.size(), ":", part); };
  for (const std::string& input : node.inputs) append(input);
  for (const auto& [name, attr] : node.attrs.values()) {
    const auto& tensor = attr.as<Tensor>();
    append(Text(name, "=", attr, tensor));
    append(BytesOf(tensor));
  }
  return content;
}

void AddNamesRead(const OnnxNode& node, std::set<std::string>& names) {
  names.insert(node.inputs.begin(), node.inputs.end());
  for (const OnnxGraph& body : node.bodies) names.merge(NamesRead(body));
}

void Rename(std::vector<OnnxNode>& nodes, const std::map<std::string, std::string>& new_names) {
  const auto rename = [&](std::string& name) {
    if (const auto found = new_names.find(name); found != new_names.end()) name = found->second;
  };
  for (OnnxNode& node : nodes) {
    std::ranges::for_each(node.inputs, rename);
    std::ranges::for_each(node.outputs, rename);
    for (OnnxGraph& body : node.bodies) Rename(body.nodes, new_names);
  }
}

}  // namespace

std::string GraphAssembler::UniqueName(const std::string& wanted) {
  std::string name = wanted;
  while (!last_suffixes_.try_emplace(name, 0).second) {
    name = Text(wanted, "_", ++last_suffixes_[wanted]);
  }
  return name;
}

Names GraphAssembler::Add(OnnxNode node, size_t output_count) {
  const std::string content = ContentOf(node);
  for (const OpenGraph& graph : open_) {
    const auto equal = graph.outputs_by_content.find(content);
    if (equal != graph.outputs_by_content.end()) return equal->second;
  }
  node.name = UniqueName(node.name);
  for (size_t i = 0; i < output_count; ++i) {
    node.outputs.push_back(UniqueName(Text(node.name, ":", i)));
  }
  if (node.bodies.empty()) open_.back().outputs_by_content[content] = node.outputs;
  return open_.back().nodes.emplace_back(std::move(node)).outputs;
}

OnnxGraph GraphAssembler::Close(std::string name, std::vector<Port> inputs,
                                std::vector<Port> outputs, const Names& results) {
  std::vector<OnnxNode> nodes = std::move(open_.back().nodes);
  open_.pop_back();

  // An output takes over the name of a value that is computed here; any other needs a copy.
  std::set<std::string> unclaimed, needed;
  for (const OnnxNode& node : nodes) unclaimed.insert(node.outputs.begin(), node.outputs.end());
  std::map<std::string, std::string> new_names;
  for (size_t i = 0; i < outputs.size(); ++i) {
    needed.insert(outputs[i].name);
    if (unclaimed.erase(results[i]) > 0) {
      new_names[results[i]] = outputs[i].name;
    } else if (results[i] != outputs[i].name) {
      nodes.push_back({"Identity", UniqueName("Identity"), {results[i]}, {outputs[i].name}});
    }
  }
  Rename(nodes, new_names);

  OnnxGraph graph{std::move(name), std::move(inputs), std::move(outputs)};
  const auto is_needed = [&](const std::string& value) { return needed.contains(value); };
  for (auto node = nodes.rbegin(); node != nodes.rend(); ++node) {
    if (std::ranges::none_of(node->outputs, is_needed)) continue;
    AddNamesRead(*node, needed);
    graph.nodes.push_back(std::move(*node));
  }
  std::ranges::reverse(graph.nodes);
  return graph;
}

std::set<std::string> NamesRead(const OnnxGraph& graph) {
  std::set<std::string> names;
  for (const Port& output : graph.outputs) names.insert(output.name);
  for (const OnnxNode& node : graph.nodes) AddNamesRead(node, names);
  return names;
}

}  // namespace scull::exporting
