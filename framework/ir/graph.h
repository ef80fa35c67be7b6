// Internal. A program with its names resolved to indices: the form that is built and rewritten.
#pragma once

#include <deque>
#include <string>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "scull/framework/program.h"

namespace scull {

struct Value : VarDesc {
  int producer = -1;  // The node that defines a kValue.
  int writer = -1;    // The node that assigns a kState.
};

struct Node {
  const OpDef* def = nullptr;
  OpDesc op;  // Its input and output names are not kept up to date; the indices are.
  std::vector<int> inputs;
  std::vector<int> outputs;  // For an assign, the state.
};

// Valid at all times: each addition is checked. Deques keep references stable as it grows.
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

  // -1 if there is no such value.
  int Find(const std::string& name) const;
  // As Find, with an error that suggests the nearest name.
  absl::StatusOr<int> Lookup(const std::string& name) const;

  // The nodes that `roots` need, roots included, as a flag for each node.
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

// "op 'fc.matmul' (matmul)", for messages.
std::string Describe(const OpDesc& op);

}  // namespace scull
