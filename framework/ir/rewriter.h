// Makes a changed copy of a program. Lowering, quantisation and the int8 pass all work this way.
//
// A Rewriter starts a new program with the source's inputs and state. The caller then visits the
// source's nodes in order. It either copies a node, or builds something else with the ordinary
// functions over Var and says which of the node's results that replaces:
//
//   Rewriter rewriter(source);
//   for (const Node& node : source.nodes) {
//     if (node.op.type == "relu") {
//       rewriter.Replace(node.outputs[0], Gelu(rewriter.Mapped(node.inputs[0])));
//     } else {
//       rewriter.Copy(node);
//     }
//   }
//   SCULL_ASSIGN_OR_RETURN(Rewritten result, rewriter.Finish());
//
// Copied values keep their names, and no new value takes a name that the source uses. To give a
// replacement the name of what it replaces, pass it through Builder::Name.
#pragma once

#include <functional>
#include <vector>

#include "scull/framework/ir/editor.h"

namespace scull {

struct RewriterOptions {
  // If set, it is asked about each op that is added and that has a decomposition. Where it says
  // true, the decomposition is built in the op's place, and its ops are asked about in their turn.
  std::function<bool(const Graph&, const Node&)> decomposes;
  // The new program's registry, if it needs ops that the source's lacks.
  std::optional<OpRegistry> ops;
};

struct Rewritten {
  Graph graph;
  // The index in `graph` of each source value that Finish was asked for.
  std::vector<int> values;
};

class Rewriter : public Editor {
 public:
  explicit Rewriter(const Graph& source, RewriterOptions options = {});

  // What stands for a value of the source; absent until its node has been copied or replaced.
  const Var& Mapped(int source_value) const { return mapped_[source_value]; }
  Vars MappedInputs(const Node& source_node) const;

  void Copy(const Node& source_node) { Copy(source_node, MappedInputs(source_node)); }
  // Copies the node, but has it read `inputs`.
  void Copy(const Node& source_node, const Vars& inputs);
  // The nodes that are copied from now on read `replacement` in place of that value.
  void Replace(int source_value, const Var& replacement) { mapped_[source_value] = replacement; }

  // Gives up the new program, or the first error. The Rewriter and its Vars may not be used again.
  absl::StatusOr<Rewritten> Finish(const std::vector<int>& source_values = {});

 private:
  Vars mapped_;
};

}  // namespace scull
