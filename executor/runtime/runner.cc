#include "scull/executor/runtime/runner.h"

#include <algorithm>

#include "scull/executor/runtime/state_binding.h"

namespace scull {
namespace {

// No two writes in a process share a version, so the latest tells one set of values from another.
uint64_t VersionOf(const External& external, const Scope& scope) {
  uint64_t version = 0;
  for (const std::string& name : external.derivation.states)
    version = std::max(version, scope.Version(name));
  return version;
}

// Comes before a preparation, so that old and new packed weights are not held side by side.
void DropOutOfDateValues(const Plan& plan, const Scope& scope) {
  for (const External& external : plan.externals) {
    if (external.kind == Buffer::Kind::kDerived)
      external.kept->DropIfOutOfDate(VersionOf(external, scope));
  }
}

// The state that the plan reads from a mapped file, by the numbers of its blocks.
std::vector<Tensor> MappedState(const Plan& plan, const Scope& scope) {
  std::vector<Tensor> tensors(Address::kFirstExternal + plan.externals.size());
  for (size_t i = 0; i < plan.externals.size(); ++i) {
    if (plan.externals[i].kind != Buffer::Kind::kState) continue;
    const Tensor value = scope.Get(plan.externals[i].name).value_or(Tensor());
    if (value.keeper() != nullptr) tensors[Address::kFirstExternal + i] = value;
  }
  return tensors;
}

}  // namespace

Runner::Runner(const Device& device, const ExecutorOptions& options)
    : device_(device), scheduler_(options) {
  if (options.ranks != nullptr && options.ranks->size() > 1) reductions_.emplace(options.ranks);
}

absl::StatusOr<void*> Runner::Bind(const External& external, const Plan& plan,
                                   const TensorMap& feeds, const Scope& scope, Memory& memory) {
  if (external.kind == Buffer::Kind::kFetch) return nullptr;
  if (external.kind == Buffer::Kind::kTemporary) {
    SCULL_ASSIGN_OR_RETURN(memory.chip_arena.emplace_back(),
                           chip_arenas_.Lease(external.dims[0], *device_.chip()));
    return memory.chip_arena.back().memory.get();
  }
  const uint64_t version = VersionOf(external, scope);
  const Tensor* value =
      external.kind == Buffer::Kind::kFeed ? &feeds.at(external.name) : &external.constant;
  if (external.kind == Buffer::Kind::kDerived) {
    const auto derive = [&]() -> absl::StatusOr<Tensor> {
      if (memory.prepared.empty()) {
        DropOutOfDateValues(plan, scope);
        SCULL_ASSIGN_OR_RETURN(memory.prepared, Run(*plan.preparation, {}, scope, nullptr));
      }
      return memory.prepared[external.derivation.fetch];
    };
    SCULL_ASSIGN_OR_RETURN(memory.derived.emplace_back(), external.kept->Get(version, derive));
    value = &memory.derived.back();
  }
  // CheckPlan has proved that no step writes to any of these.
  if (!external.on_chip) return const_cast<std::byte*>(value->bytes());
  const auto upload = [&] { return device_.chip()->Upload(*value); };
  SCULL_ASSIGN_OR_RETURN(memory.chip_copies.emplace_back(),
                         external.kept_on_chip->Get(version, upload));
  return memory.chip_copies.back().get();
}

absl::StatusOr<std::vector<Tensor>> Runner::Run(const Plan& plan, const TensorMap& feeds,
                                                const Scope& scope, Scope* writable,
                                                const Driver& driver) {
  SCULL_RETURN_IF_ERROR(scope.status());
  StateBinding state(scope, writable, device_.chip());
  Memory memory{.blocks = std::vector<void*>(Address::kFirstExternal + plan.externals.size())};
  for (size_t i = 0; i < plan.externals.size(); ++i) {
    const External& external = plan.externals[i];
    SCULL_ASSIGN_OR_RETURN(memory.blocks[Address::kFirstExternal + i],
                           external.kind == Buffer::Kind::kState
                               ? state.Bind(external)
                               : Bind(external, plan, feeds, scope, memory));
  }
  std::vector<Tensor> results;
  results.reserve(plan.fetches.size());
  for (const int i : plan.fetches) {
    SCULL_ASSIGN_OR_RETURN(Tensor result,
                           Tensor::Allocate(plan.externals[i].dtype, plan.externals[i].dims));
    memory.blocks[Address::kFirstExternal + i] =
        results.emplace_back(std::move(result)).mutable_bytes();
  }
  SCULL_ASSIGN_OR_RETURN(ArenaPool::Block arena, arenas_.Lease(plan.summary.arena_bytes, device_));
  memory.blocks[Address::kArena] = arena.memory.get();

  PlanRun run(plan, device_, std::move(memory.blocks), reductions_ ? &*reductions_ : nullptr);
  if (plan.evicts_state) run.EvictAfterReading(MappedState(plan, scope));
  if (driver) {
    driver(run, scheduler_);
  } else {
    scheduler_.Run(run);
  }
  run.Finish();
  if (plan.uses_ranks) has_agreed_ = run.is_agreed();
  arenas_.Return(std::move(arena));
  // In reverse, so that the next run leases each for the same use.
  for (size_t i = memory.chip_arena.size(); i-- > 0;)
    chip_arenas_.Return(std::move(memory.chip_arena[i]));
  if (!run.status().ok()) {
    if (run.wrote_state()) state.Invalidate(run.status());
    return run.status();
  }
  state.Commit();
  return results;
}

absl::StatusOr<std::vector<Tensor>> Runner::RunWithOthers(
    const absl::StatusOr<std::shared_ptr<const Plan>>& plan, const TensorMap& feeds, Scope& scope) {
  if (reductions_) has_agreed_ = false;
  auto results = plan.ok() ? Run(**plan, feeds, scope, &scope) : plan.status();
  if (reductions_ && !results.ok() && !has_agreed_) reductions_->ranks().Abandon();
  return results;
}

CommunicationStats Runner::communication() const {
  return reductions_ ? reductions_->stats() : CommunicationStats();
}

}  // namespace scull
