#include "scull/executor/executor.h"

#include <algorithm>
#include <optional>

#include "scull/executor/chip/chip.h"
#include "scull/executor/passes/passes.h"
#include "scull/executor/runtime/arena_pool.h"
#include "scull/executor/runtime/plan_cache.h"
#include "scull/executor/runtime/scheduler.h"
#include "scull/executor/runtime/state_binding.h"

namespace scull {

class Executor::Impl {
 public:
  Impl(const ExecutorOptions& options, absl::StatusOr<std::shared_ptr<const Device>> device)
      : options_(options), status_(device.status()), cache_(options.plan_cache_size) {
    if (options.threads < 0 || options.threads > kMostThreads) {
      status_ = InvalidArgument("threads is ", options.threads, ", expected 0 to ", kMostThreads);
    } else if (options.plan_cache_size < 1) {
      status_ =
          InvalidArgument("plan_cache_size is ", options.plan_cache_size, ", expected 1 or more");
    } else if (device.ok() && *device == nullptr) {
      status_ = InvalidArgument("the device is null");
    }
    if (!status_.ok()) return;
    device_ = *std::move(device);
    if (options.threads == 0) options_.threads = std::min(DefaultThreadCount(), kMostThreads);
    scheduler_.emplace(options_.threads, options.host_arena);
    if (options.ranks != nullptr && options.ranks->size() > 1) reductions_.emplace(options.ranks);
  }

  absl::StatusOr<std::shared_ptr<const Plan>> PlanFor(const Program& program,
                                                      const TensorMap& feeds,
                                                      const std::vector<std::string>& fetches) {
    SCULL_RETURN_IF_ERROR(status_);
    PlanCache::Key key(program, feeds, fetches);
    if (std::shared_ptr<const Plan> plan = cache_.Find(key)) return plan;
    SCULL_ASSIGN_OR_RETURN(
        Plan compiled, CompilePlan(program, feeds, fetches, *device_, options_, options_.threads));
    for (External& external : compiled.externals) AttachKeptValues(external);
    auto plan = std::make_shared<const Plan>(std::move(compiled));
    cache_.Add(std::move(key), plan);
    ++compilations_;
    return plan;
  }

  // With `seconds`, times each step.
  absl::StatusOr<std::vector<Tensor>> Run(const Plan& plan, const TensorMap& feeds,
                                          const Scope& scope, Scope* writable,
                                          std::vector<double>* seconds = nullptr) {
    SCULL_RETURN_IF_ERROR(scope.status());
    StateBinding state(scope, writable, device_->chip());
    RunMemory memory(plan);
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
    SCULL_ASSIGN_OR_RETURN(ArenaPool::Block arena,
                           arenas_.Lease(plan.summary.arena_bytes, *device_));
    memory.blocks[Address::kArena] = arena.memory.get();

    PlanRun run(plan, *device_, std::move(memory.blocks), reductions_ ? &*reductions_ : nullptr);
    if (seconds != nullptr) {
      *seconds = scheduler_->RunTimed(run);
    } else {
      scheduler_->Run(run);
    }
    run.Finish();
    if (plan.uses_ranks) has_agreed_ = run.is_agreed();
    arenas_.Return(std::move(arena));
    // In reverse, so that the next run leases each for the same use.
    for (; !memory.chip_arena.empty(); memory.chip_arena.pop_back())
      chip_arenas_.Return(std::move(memory.chip_arena.back()));
    if (!run.status().ok()) {
      if (run.wrote_state()) state.Invalidate(run.status());
      return run.status();
    }
    state.Commit();
    return results;
  }

  // The other ranks would wait for ever for one that fails before it reaches them, or after the
  // gate.
  absl::StatusOr<std::vector<Tensor>> RunWithOthers(const Program& program, const TensorMap& feeds,
                                                    const std::vector<std::string>& fetches,
                                                    Scope& scope) {
    const absl::StatusOr<std::shared_ptr<const Plan>> plan = PlanFor(program, feeds, fetches);
    if (reductions_) has_agreed_ = false;
    auto results = plan.ok() ? Run(**plan, feeds, scope, &scope) : plan.status();
    if (reductions_ && !results.ok() && !has_agreed_) reductions_->ranks().Abandon();
    return results;
  }

  CommunicationStats communication() const {
    return reductions_ ? reductions_->stats() : CommunicationStats();
  }
  int threads() const { return options_.threads; }
  int64_t compilations() const { return compilations_; }

 private:
  // What one run holds on to, beside the state.
  struct RunMemory {
    explicit RunMemory(const Plan& plan)
        : blocks(Address::kFirstExternal + plan.externals.size()) {}

    std::vector<void*> blocks;
    std::vector<Tensor> derived;
    std::vector<Tensor> prepared;  // Made when the first derived value is found to be out of date.
    std::vector<ChipMemory> chip_copies;
    std::vector<ArenaPool::Block> chip_arena;
  };

  void AttachKeptValues(External& external) {
    const bool is_derived = external.kind == Buffer::Kind::kDerived;
    if (is_derived) external.kept = derived_.For(external.derivation.key);
    if (!external.on_chip) return;
    external.kept_on_chip =
        external.kind == Buffer::Kind::kConstant
            ? std::make_shared<Kept<ChipMemory>>()
            : chip_copies_.For(is_derived ? external.derivation.key
                                          : std::hash<std::string>()(external.name));
  }

  // The memory of anything but state; null for a fetch.
  absl::StatusOr<void*> Bind(const External& external, const Plan& plan, const TensorMap& feeds,
                             const Scope& scope, RunMemory& memory) {
    if (external.kind == Buffer::Kind::kFetch) return nullptr;
    if (external.kind == Buffer::Kind::kTemporary) {
      SCULL_ASSIGN_OR_RETURN(memory.chip_arena.emplace_back(),
                             chip_arenas_.Lease(external.dims[0], *device_->chip()));
      return memory.chip_arena.back().memory.get();
    }
    // No two writes in a process share a version, so the latest tells one set of values from
    // another.
    uint64_t version = 0;
    for (const std::string& name : external.derivation.states)
      version = std::max(version, scope.Version(name));
    const Tensor* value =
        external.kind == Buffer::Kind::kFeed ? &feeds.at(external.name) : &external.constant;
    if (external.kind == Buffer::Kind::kDerived) {
      const auto derive = [&]() -> absl::StatusOr<Tensor> {
        if (memory.prepared.empty()) {
          SCULL_ASSIGN_OR_RETURN(memory.prepared, Run(*plan.preparation, {}, scope, nullptr));
        }
        return memory.prepared[external.derivation.fetch];
      };
      SCULL_ASSIGN_OR_RETURN(memory.derived.emplace_back(), external.kept->Get(version, derive));
      value = &memory.derived.back();
    }
    // CheckPlan has proved that no step writes to any of these.
    if (!external.on_chip) return const_cast<std::byte*>(value->bytes());
    const auto upload = [&] { return device_->chip()->Upload(*value); };
    SCULL_ASSIGN_OR_RETURN(memory.chip_copies.emplace_back(),
                           external.kept_on_chip->Get(version, upload));
    return memory.chip_copies.back().get();
  }

  ExecutorOptions options_;
  absl::Status status_;
  std::shared_ptr<const Device> device_;
  std::optional<Scheduler> scheduler_;
  std::optional<ReductionQueue> reductions_;
  std::atomic<bool> has_agreed_ = false;  // On the last run's outcome.
  PlanCache cache_;
  ArenaPool arenas_, chip_arenas_;
  KeptValues<Tensor> derived_;
  KeptValues<ChipMemory> chip_copies_;
  std::atomic<int64_t> compilations_ = 0;
};

absl::StatusOr<Block> NeededOps(const Program& program, const TensorMap& feeds,
                                const std::vector<std::string>& fetches) {
  SCULL_ASSIGN_OR_RETURN(const Computation bound, BindShapes(program, feeds, fetches));
  return bound.graph.ToBlock(bound.LiveNodes());
}

Executor::Executor(const ExecutorOptions& options)
    : impl_(std::make_unique<Impl>(options, OpenDevice(options.device))) {}
Executor::Executor(const ExecutorOptions& options, std::shared_ptr<const Device> device)
    : impl_(std::make_unique<Impl>(options, std::move(device))) {}
Executor::Executor(Executor&&) noexcept = default;
Executor& Executor::operator=(Executor&&) noexcept = default;
Executor::~Executor() = default;

absl::StatusOr<std::vector<Tensor>> Executor::Run(const Program& program, const TensorMap& feeds,
                                                  const std::vector<std::string>& fetches,
                                                  Scope& scope) const {
  return impl_->RunWithOthers(program, feeds, fetches, scope);
}

absl::StatusOr<std::vector<Tensor>> Executor::Run(const Program& program, const TensorMap& feeds,
                                                  const std::vector<std::string>& fetches,
                                                  const Scope& scope) const {
  SCULL_ASSIGN_OR_RETURN(const auto plan, impl_->PlanFor(program, feeds, fetches));
  return impl_->Run(*plan, feeds, scope, nullptr);
}

absl::StatusOr<PlanSummary> Executor::Compile(const Program& program, const TensorMap& feeds,
                                              const std::vector<std::string>& fetches) const {
  SCULL_ASSIGN_OR_RETURN(const auto plan, impl_->PlanFor(program, feeds, fetches));
  return plan->summary;
}

absl::StatusOr<PlanSummary> Executor::Profile(const Program& program, const TensorMap& feeds,
                                              const std::vector<std::string>& fetches, Scope& scope,
                                              int repeats) const {
  if (repeats < 1) return InvalidArgument("repeats is ", repeats, ", expected 1 or more");
  SCULL_ASSIGN_OR_RETURN(const auto plan, impl_->PlanFor(program, feeds, fetches));
  std::vector<std::vector<double>> runs(repeats);
  for (std::vector<double>& seconds : runs) {
    SCULL_RETURN_IF_ERROR(impl_->Run(*plan, feeds, scope, &scope, &seconds).status());
  }
  PlanSummary summary = plan->summary;
  for (size_t step = 0; step < summary.steps.size(); ++step) {
    const auto median = runs.begin() + repeats / 2;
    std::ranges::nth_element(runs, median, {},
                             [step](const auto& seconds) { return seconds[step]; });
    summary.steps[step].seconds = (*median)[step];
  }
  return summary;
}

CommunicationStats Executor::communication() const { return impl_->communication(); }
int Executor::threads() const { return impl_->threads(); }
int64_t Executor::compilations() const { return impl_->compilations(); }

}  // namespace scull
