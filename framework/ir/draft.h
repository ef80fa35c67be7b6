// Internal. What stands behind a Builder and its Vars: one program under construction.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <source_location>
#include <string>
#include <vector>

#include "scull/framework/builder.h"
#include "scull/framework/ir/graph.h"
#include "scull/framework/op_def.h"

namespace scull {

// Variables that the builder makes for itself.
inline constexpr char kSeedName[] = "scull.seed";
inline constexpr char kRandomStepName[] = "scull.random_step";
inline constexpr char kRowOffsetName[] = "scull.row_offset";

class Draft : public std::enable_shared_from_this<Draft> {
 public:
  // Make one with std::make_shared.
  explicit Draft(const OpRegistry& ops) : graph(ops) {}

  static Draft& Of(const Builder& builder) { return *builder.draft_; }
  Builder builder() { return Builder(shared_from_this()); }
  // Poisoned for -1.
  Var VarOf(int id) { return {shared_from_this(), id}; }
  // -1, after recording the error, for a Var that is not one of this draft's.
  int IdOf(const Var& var);

  Var Fail(const absl::Status& error);
  Var Declare(const VarDesc& var);
  // Adds `op` as it is. After an error, as many poisoned Vars as it has outputs.
  Vars Add(OpDesc op, const Vars& inputs);
  // Adds an op with the current scope, role and tags.
  Vars AddHere(const std::string& type, const Vars& inputs, const Attrs& attrs = {},
               std::vector<std::string> outputs = {});
  // Builds `rule` in place of `op`, under its name and tags, and checks that
  // the results have the types of `outputs`.
  Vars Expand(const OpDef::Rewrite& rule, const OpDesc& op, const Vars& inputs,
              const Types& outputs);

  // The seed, the count of runs and the row offset, made on first use. Absent for another name.
  Var BuiltIn(const std::string& name);

  std::string Scoped(const std::string& name) const {
    return scope.empty() || name.empty() ? scope + name : Text(scope, ".", name);
  }

  // Whether a pattern freezes this variable. Notes the match, and frozen statistics.
  bool Freezes(const VarDesc& var);

  // The program so far, or the first error.
  absl::StatusOr<Program> Finish() const;

  Graph graph;
  std::shared_ptr<Draft> startup;  // Null unless this is a Builder's main program.
  int64_t seed = 0;
  BuilderOptions options;
  std::map<std::string, int> random_key_counts;

  // If set, Add asks it about each op that has a decomposition, and on true returns that
  // decomposition's results instead.
  std::function<bool(const Graph&, const Node&)> decomposes;
  int expansion_depth = 0;
  // If set, it may change the inputs of each op that the builder is asked for, outside bodies. It
  // does not see the ops that it adds itself.
  std::function<void(const std::string& type, const Attrs& attrs, Vars& inputs)> rewrites_inputs;

  std::map<std::string, bool> freeze_patterns;  // And whether each has matched.
  std::map<std::string, bool> frozen;           // And whether each is a statistic.
  std::vector<int> loop_turns;  // The counter of each loop whose body is being built.
  int checks_only_if = -1;      // A bool scalar: where it is false, checks added now pass.

  std::string loss;
  std::vector<GradientDesc> gradients;
  // Nodes that are left out of the program unless another needs them.
  std::vector<int> optional_nodes;

  std::string scope;
  Role role = Role::kForward;
  bool train_only = false;
  std::string place;
  std::optional<std::source_location> caller;

  absl::Status status;
  std::vector<std::string> warnings;
};

// Sets `setting` until the guard goes. `setting` belongs to `draft`.
template <typename T>
Builder::Guard Override(Draft& draft, T& setting, T value) {
  return Builder::Guard([keep_alive = draft.shared_from_this(), &setting,
                         old = std::exchange(setting, std::move(value))] { setting = old; });
}

}  // namespace scull
