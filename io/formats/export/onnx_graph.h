// Holds an ONNX graph as plain data, free of protobuf, and assembles one node by node.
#pragma once

#include <map>
#include <set>
#include <string>
#include <unordered_map>
#include <vector>

#include "scull/framework/types/attrs.h"

namespace scull::exporting {

using Names = std::vector<std::string>;

struct Port {
  std::string name;
  Type type;
};

struct OnnxNode;

struct OnnxGraph {
  std::string name;  // For a body, the attribute that holds it.
  std::vector<Port> inputs, outputs;
  std::vector<OnnxNode> nodes;
};

struct OnnxNode {
  std::string type, name;
  Names inputs, outputs;
  Attrs attrs;  // No shapes and no blocks.
  std::vector<OnnxGraph> bodies;
};

// All that a file holds. The weights have their names in the graph.
struct OnnxContents {
  OnnxGraph graph;
  std::vector<std::pair<std::string, Tensor>> weights;
  std::map<std::string, std::string> metadata;
};

// Builds a graph and the bodies inside it, with names that are unique across all of them.
class GraphAssembler {
 public:
  // `wanted`, with a suffix if it is taken.
  std::string UniqueName(const std::string& wanted);

  // Adds `node` under a unique name, and returns the names of its outputs. If an equal node is
  // already in an open graph, it returns that one's outputs instead.
  Names Add(OnnxNode node, size_t output_count);

  // Nodes go into the graph that was opened last.
  void Open() { open_.emplace_back(); }
  // The graph, without the nodes that it does not need. `results` holds each output's value.
  OnnxGraph Close(std::string name, std::vector<Port> inputs, std::vector<Port> outputs,
                  const Names& results);

 private:
  struct OpenGraph {
    std::vector<OnnxNode> nodes;
    std::unordered_map<std::string, Names> outputs_by_content;
  };

  std::vector<OpenGraph> open_;
  std::unordered_map<std::string, int> last_suffixes_;
};

// Every name that the graph reads, in its bodies too.
std::set<std::string> NamesRead(const OnnxGraph& graph);

}  // namespace scull::exporting
