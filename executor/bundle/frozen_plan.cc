#include "scull/executor/bundle/frozen_plan.h"

#include <algorithm>

#include "scull/executor/runtime/plan_run.h"

namespace scull::bundling {
namespace {

// Runs a plan's preparation, and returns what it fetches. The results start as zeros, so that bytes
// which no kernel writes are the same in every bundle.
absl::StatusOr<std::vector<Tensor>> Prepare(const Plan& plan, const TensorMap& weights,
                                            const Device& cpu) {
  SCULL_ASSIGN_OR_RETURN(const auto arena, cpu.Allocate(plan.summary.arena_bytes));
  std::vector<void*> blocks = {nullptr, arena.get()};  // Address::kNowhere and Address::kArena.
  std::vector<Tensor> values;
  for (const External& external : plan.externals) {
    Tensor& value = values.emplace_back(
        external.kind == Buffer::Kind::kState ? weights.at(external.name) : external.constant);
    if (external.kind == Buffer::Kind::kFetch) {
      SCULL_ASSIGN_OR_RETURN(value, Tensor::Zeros(external.dtype, external.dims));
    }
    blocks.push_back(const_cast<std::byte*>(value.bytes()));  // Only the fetches are written.
  }
  PlanRun run(plan, cpu, std::move(blocks));
  for (int step = 0; step < std::ssize(plan.steps); ++step) run.Launch(step, {});
  SCULL_RETURN_IF_ERROR(run.status());
  std::vector<Tensor> fetched;
  for (const int external : plan.fetches) fetched.push_back(values[external]);
  return fetched;
}

}  // namespace

absl::StatusOr<FrozenPlan> FreezePlan(const Program& program, const TensorMap& weights,
                                      const TensorMap& feeds, const Signature& signature,
                                      int threads) {
  std::vector<std::string> fetches;
  for (const auto& [name, var] : signature.outputs) fetches.push_back(var);
  const Device cpu;
  FrozenPlan frozen;
  Plan& plan = frozen.plan;
  SCULL_ASSIGN_OR_RETURN(plan, CompilePlan(program, feeds, fetches, cpu, {}, threads));

  std::vector<Tensor> derived;
  if (plan.preparation != nullptr) {
    SCULL_ASSIGN_OR_RETURN(derived, Prepare(*plan.preparation, weights, cpu));
  }
  for (External& external : plan.externals) {
    if (external.kind == Buffer::Kind::kState) external.constant = weights.at(external.name);
    if (external.kind == Buffer::Kind::kDerived)
      external.constant = derived[external.derivation.fetch];
  }
  for (const VarDesc& input : program.VarsOfKind(VarKind::kInput)) {
    const auto external = std::ranges::find(plan.externals, input.name, &External::name);
    frozen.inputs.push_back({input.name, input.type.dtype, feeds.at(input.name).dims(),
                             external == plan.externals.end()
                                 ? -1
                                 : static_cast<int>(external - plan.externals.begin())});
  }
  for (size_t i = 0; i < fetches.size(); ++i) {
    const External& external = plan.externals[plan.fetches[i]];
    frozen.outputs.push_back(
        {signature.outputs[i].first, external.dtype, external.dims, plan.fetches[i]});
  }
  return frozen;
}

}  // namespace scull::bundling
