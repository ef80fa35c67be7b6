// A Draft is one program under construction: a Graph, and the settings that apply to the next op,
// such as the name scope. A Builder and each of its Vars is a shared pointer to the Draft of the
// main program, which in turn owns the Draft of the startup program.
//
// Only the framework sees this class. Other layers reach it through an Editor (editor.h).
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <source_location>
#include <string>
#include <vector>

#include "scull/framework/builder.h"
#include "scull/framework/ir/graph.h"
#include "scull/framework/op_def.h"

namespace scull {

class Draft : public std::enable_shared_from_this<Draft> {
 public:
  // Vars share ownership of their draft, so make one with std::make_shared.
  explicit Draft(Graph start) : graph(std::move(start)) {}

  static Draft& Of(const Builder& builder) { return *builder.draft_; }
  Builder builder() { return Builder(shared_from_this()); }
  // The Var for a value of the graph. The index -1 gives a poisoned Var (see var.h).
  Var VarOf(int id) { return {shared_from_this(), id}; }
  Vars VarsOf(const std::vector<int>& ids);
  // The index of a Var's value. If it is not one of this draft's, records an error and gives -1.
  int IdOf(const Var& var);

  // Records `error` with its scope and source line, unless there is one already.
  Var Fail(const absl::Status& error);
  Var Declare(const VarDesc& var);
  // Adds `op` as it is. After an error, it returns a poisoned Var for each output.
  Vars Add(OpDesc op, const Vars& inputs);
  // Adds an op with the current scope, role and train-only tag.
  Vars AddHere(const std::string& type, const Vars& inputs, const Attrs& attrs = {},
               std::vector<std::string> outputs = {});
  // Builds `rule` in place of `op`, under its name and tags, and checks that the results have the
  // types in `outputs`.
  Vars Expand(const OpDef::Rewrite& rule, const OpDesc& op, const Vars& inputs,
              const Types& outputs);

  // Gives the seed, the count of runs or the row offset by its name, and makes it on first use. Any
  // other name gives an absent Var.
  Var BuiltIn(const std::string& name);

  // `name` with the current scope before it.
  std::string Scoped(const std::string& name) const {
    return scope.empty() || name.empty() ? scope + name : Text(scope, ".", name);
  }

  // Whether this variable is frozen. If a freeze pattern matches it, that is recorded first.
  bool Freezes(const VarDesc& var);

  // The program so far, or the first error.
  absl::StatusOr<Program> Finish() const;

  // What has been built.
  Graph graph;
  std::shared_ptr<Draft> startup;  // Null unless this is a Builder's main program.
  std::string loss;
  std::vector<GradientDesc> gradients;
  std::vector<int> optional_nodes;  // Finish leaves these out unless another node needs them.
  absl::Status status;
  std::vector<std::string> warnings;

  // What holds for the whole program.
  int64_t seed = 0;
  BuilderOptions options;
  std::map<std::string, int> random_key_counts;  // How many keys each scoped name has been given.
  std::map<std::string, bool> freeze_patterns;   // Each pattern, and whether it has matched.
  std::map<std::string, bool> frozen;  // Each frozen state, and whether it is a statistic.
  std::map<int, int> exact_forms;      // See DifferentiatedAs.
  std::set<std::string> head;          // See MarkAsHead.
  std::function<bool(const Graph&, const Node&)> decomposes;  // See RewriterOptions.

  // What guards set for the ops that are added while they live.
  std::string scope;
  Role role = Role::kForward;
  bool train_only = false;
  std::string place;                           // Errors are blamed on this, if it is set,
  std::optional<std::source_location> caller;  // and otherwise on this line of the user's code.
  int expansion_depth = 0;                     // How many calls of Expand are under way.
  bool is_in_body = false;      // Whether the body of a loop or a branch is being built.
  std::vector<int> loop_turns;  // The counter of each loop whose body is being built.
  int checks_only_if = -1;      // A bool scalar: where it is false, checks added now pass.
  // While a derivative that the model asks for is built: which form of the ops it follows, and
  // whether it has met an op that has a test form.
  enum class Form : uint8_t { kNone, kTraining, kTest };
  Form differentiated_form = Form::kNone;
  bool met_test_form = false;
  // See Editor::SetInterceptor.
  std::function<void(const std::string& type, const Attrs& attrs, Vars& inputs)> interceptor;
  // See Amend. The newest is first.
  std::vector<std::function<void(const Node& node, Vars& results)>> amendments;
  // See Editor::SupplyState.
  std::function<Var(const VarDesc& state, const Initializer& own)> state_source;
};

// Gives `setting`, a member of `draft`, another value until the guard goes.
template <typename T>
Builder::Guard Override(Draft& draft, T& setting, T value) {
  return Builder::Guard([keep_alive = draft.shared_from_this(), &setting,
                         old = std::exchange(setting, std::move(value))] { setting = old; });
}

}  // namespace scull
