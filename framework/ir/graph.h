// A Graph is a program in the form that code works on. A stored program connects its ops by the
// names of variables. Here each variable is a Value and each op a Node, and they refer to each
// other by index, so following an edge needs no lookup. Nodes are in an order in which they can
// run.
//
// Graph::FromBlock and ToBlock convert between the two forms. An Editor (editor.h) gives the graph
// of a program that is still being built.
#pragma once

#include <deque>
#include <string>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "scull/framework/program.h"

namespace scull {

struct Value : VarDesc {
  int producer = -1;  // The index of the node that computes it; -1 for an input or a state.
  int writer = -1;    // The index of the node that assigns this state, if any does.
};

struct Node {
  const OpDef* def = nullptr;
  OpDesc op;  // Its input and output names are not kept up to date; the indices are.
  std::vector<int> inputs;
  std::vector<int> outputs;  // An assign's output is the state that it writes.
};

// Each addition is checked, so a Graph is always valid. References to its values and nodes stay
// valid as it grows.
struct Graph {
  explicit Graph(OpRegistry ops) : registry(std::move(ops)) {}

  // Checks every variable and op of `block`.
  static absl::StatusOr<Graph> FromBlock(const Block& block, const OpRegistry& registry);
  // Leaves out each node for which `keep` is false, with the values that it defines.
  Block ToBlock(const std::vector<bool>& keep) const;
  Block ToBlock() const { return ToBlock(std::vector<bool>(nodes.size(), true)); }

  // Adds an input or a state and returns its index.
  absl::StatusOr<int> Declare(const VarDesc& var);
  // Adds a node and returns its index. `op.inputs` is ignored. A missing or taken op name is made
  // unique, and missing output names are made up.
  absl::StatusOr<int> AddNode(OpDesc op, std::vector<int> inputs);
  // Adds a value that no node computes, under a free name like `name`, and returns its index.
  int AddStandIn(const std::string& name, const Type& type);

  // `name`, with underscores added until it is neither taken nor reserved.
  std::string FreeName(std::string name) const;
  // The index of a value, or -1 if none has that name.
  int Find(const std::string& name) const;
  // As Find, with an error that suggests the nearest name.
  absl::StatusOr<int> Lookup(const std::string& name) const;

  Types TypesOf(const std::vector<int>& ids) const;
  // The node that computes a value; null for an input or a state.
  const Node* ProducerOf(int value) const;
  // Builder::Name gives a value another name with an identity op. This returns the value behind any
  // such ops, or else `value` itself.
  int Unaliased(int value) const;
  // The op of this type that computes `value`, perhaps under another name; null if there is none.
  const Node* ProducerOf(int value, const std::string& type) const;

  // Takes a flag for each node, and also sets the flags of all nodes that the flagged ones read
  // from.
  std::vector<bool> Needed(std::vector<bool> roots) const;

  OpRegistry registry;
  std::deque<Value> values;
  std::deque<Node> nodes;
  std::unordered_map<std::string, int> value_ids;
  // Made-up output names avoid these, which ops yet to be added will use.
  std::unordered_set<std::string> reserved_names;
  // For each op name in use, the last suffix tried on it.
  std::unordered_map<std::string, int> op_names;
};

// Names an op in a message, such as "op 'fc.matmul' (matmul)".
std::string Describe(const OpDesc& op);

}  // namespace scull
