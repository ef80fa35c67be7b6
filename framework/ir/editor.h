// Looks into a program that is still being built, and changes it in ways that a model never needs.
//
// A Builder only appends. Importers, exporters and training stages must also ask how a value was
// computed, add an op exactly as it was stored, or take something back. They wrap the builder in an
// Editor for that. To make a changed copy of a finished program, use a Rewriter (rewriter.h).
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "scull/framework/builder.h"
#include "scull/framework/ir/graph.h"

namespace scull {

// A handle, like the Builder that it wraps: copies edit the same program. Not thread-safe.
class Editor {
 public:
  // Called with each op that the builder is asked for. It may replace the op's inputs.
  using Interceptor =
      std::function<void(const std::string& type, const Attrs& attrs, Vars& inputs)>;
  // Gives what a layer gets when it asks for a state, which has its whole name here. `own` is the
  // initializer that the layer gave. The result must have the state's type.
  using StateSource = std::function<Var(const VarDesc& state, const Initializer& own)>;

  explicit Editor(Builder builder) : builder_(std::move(builder)) {}
  // Goes on building a finished graph. It has no startup program, so no layer can declare state.
  explicit Editor(Graph graph);

  Builder builder() const { return builder_; }
  // The program so far. The reference stays valid as the program grows.
  const Graph& graph() const;
  // The index of `var` in graph().values. A Var of another program fails the builder, and gives -1.
  int IdOf(const Var& var) const;
  Var VarOf(int id) const;

  // What the builder's guards have set at present.
  const std::string& scope() const;
  const std::string& place() const;
  Role role() const;
  // The pairs that AppendBackward has recorded, here or in an appended program.
  const std::vector<GradientDesc>& gradients() const;

  // Adds an input or a state under exactly this name, with no initializer.
  Var Declare(const VarDesc& var);
  // Adds `op` with its own name, scope, role and output names, whatever guards are in force.
  Vars Add(OpDesc op, const Vars& inputs);
  // Adds a value that no op computes, because it comes from outside the program.
  Var StandIn(const std::string& name, const Type& type);
  // Builds the decomposition of one of graph()'s nodes, and returns what stands for its outputs.
  Vars Decompose(const Node& node);
  // Sets the interceptor, and returns the one before, which the caller must put back. It does not
  // see the ops of bodies, nor those that it builds itself.
  Interceptor SetInterceptor(Interceptor interceptor);
  // Until the guard goes, `source` answers Builder::Parameter and Builder::State, except for the
  // calls that it makes itself. That is how ordinary layers come to have pretrained weights.
  Builder::Guard SupplyState(StateSource source);

  // Lets Build drop the nodes from this index on, unless they write state or another op needs them.
  void KeepOnlyIfNeeded(size_t first_node);
  // Replaces symbols in the nodes and values from these indices on.
  void SubstituteFrom(size_t first_node, size_t first_value, const SymbolValues& sizes);
  // Marks the state that is about to be declared under `name`, in the current scope, as frozen (see
  // Builder::Freeze). A statistic is state that is not a parameter, such as a running mean.
  void FreezeNext(const std::string& name, bool is_statistic);
  // Replaces the builder's first error. After OK, it builds again; poisoned Vars stay poisoned.
  void SetStatus(const absl::Status& status);

 protected:
  Draft& draft() const;

 private:
  Builder builder_;
};

// Takes back the plain Assign to `state` and returns the value that it would have written, or else
// `state` itself. A run writes a state only once, so a layer that is used twice, such as a shared
// batch norm, moves its statistics on from this value and then assigns them again.
Var WithdrawAssign(const Var& state);

// Whether a constant op gives `var` directly.
bool IsLiteral(const Var& var);

// The node that computes `var`, if it is an op of this type, and otherwise null. It looks through
// the identity ops that only give a value another name.
const Node* ProducerOf(const Var& var, const std::string& type);

}  // namespace scull
