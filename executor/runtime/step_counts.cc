#include "scull/executor/runtime/step_counts.h"

#include <algorithm>
#include <string_view>
#include <unordered_set>

#include "scull/framework/op_def.h"
#include "scull/operators/training/optimizer_names.h"

namespace scull {
namespace {

bool Writes(const Program& program, const OpDesc& op) {
  return program.registry().Find(op.type)->writes_state();
}

// A hash of the names of the parameters that the optimizer updates; 0 if there are none, as in a
// startup program.
uint64_t ParametersOf(const Program& program, const std::string& optimizer) {
  uint64_t sum = 0;
  for (const OpDesc& op : program.ops()) {
    if (op.role == Role::kOptimize && Writes(program, op) && OptimizerOf(op.scope) == optimizer &&
        program.FindVar(op.outputs[0])->trainable) {
      sum += std::hash<std::string>()(op.outputs[0]);
    }
  }
  return sum;
}

bool AffectsOtherState(const Program& program, const std::string& count) {
  std::unordered_set<std::string_view> affected = {count};
  for (const OpDesc& op : program.ops()) {
    if (std::ranges::none_of(op.inputs, [&](const auto& name) { return affected.contains(name); }))
      continue;
    if (Writes(program, op) && op.outputs[0] != count) return true;
    affected.insert(op.outputs.begin(), op.outputs.end());
  }
  return false;
}

}  // namespace

const std::vector<Scope::CountUse>& StepCounts::UsesOf(const Program& program, Scope& scope) {
  const auto [known, is_new] = scope.count_uses_.try_emplace(program.fingerprint());
  if (!is_new) return known->second;
  for (const OpDesc& op : program.ops()) {
    const std::string& name = op.outputs[0];
    if (!name.ends_with(".step") || name != StepNameOf(OptimizerOf(name))) continue;
    known->second.push_back(
        {name, ParametersOf(program, OptimizerOf(name)), AffectsOtherState(program, name)});
  }
  return known->second;
}

StepCounts::StepCounts(const Program& program, Scope& scope)
    : scope_(scope), uses_(UsesOf(program, scope)) {}

absl::Status StepCounts::Check() const {
  for (const Scope::CountUse& use : uses_) {
    const auto last = scope_.last_count_uses_.find(use.count);
    if (last == scope_.last_count_uses_.end()) continue;
    const Scope::CountUse& other = last->second;
    if (use.parameters == 0 || other.parameters == 0 || use.parameters == other.parameters ||
        !(use.matters || other.matters)) {
      continue;
    }
    return absl::FailedPreconditionError(
        Text("this program's optimizer counts its steps in '", use.count, "', which a program ",
             "that trains other parameters has counted in already; give each optimizer a name of ",
             "its own, in MinimizeOptions::name"));
  }
  return {};
}

void StepCounts::NoteRun() {
  for (const Scope::CountUse& use : uses_) scope_.last_count_uses_[use.count] = use;
}

}  // namespace scull
