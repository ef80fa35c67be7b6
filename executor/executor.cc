#include "scull/executor/executor.h"

#include <algorithm>
#include <optional>

#include "scull/executor/arena_pool.h"
#include "scull/executor/plan_cache.h"
#include "scull/executor/scheduler.h"
#include "scull/executor/state_binding.h"

namespace scull {

class Executor::Impl {
 public:
  Impl(const ExecutorOptions& options, absl::StatusOr<std::shared_ptr<const Device>> device)
      : options_(options), status_(device.status()), cache_(options.plan_cache_size) {
    if (options.threads < 0 || options.threads > Scheduler::kMostThreads) {
      status_ = InvalidArgument("threads is ", options.threads, ", expected 0 to ",
                                Scheduler::kMostThreads);
    } else if (options.plan_cache_size < 1) {
      status_ =
          InvalidArgument("plan_cache_size is ", options.plan_cache_size, ", expected 1 or more");
    } else if (device.ok() && *device == nullptr) {
      status_ = InvalidArgument("the device is null");
    }
    if (!status_.ok()) return;
    device_ = *std::move(device);
    if (options.threads == 0)
      options_.threads = std::min(DefaultThreadCount(), Scheduler::kMostThreads);
    scheduler_.emplace(options_.threads, options.host_arena);
  }

  absl::StatusOr<std::shared_ptr<const Plan>> PlanFor(const Program& program,
                                                      const TensorMap& feeds,
                                                      const std::vector<std::string>& fetches) {
    SCULL_RETURN_IF_ERROR(status_);
    PlanCache::Key key(program, feeds, fetches);
    if (std::shared_ptr<const Plan> plan = cache_.Find(key)) return plan;
    SCULL_ASSIGN_OR_RETURN(
        Plan compiled, CompilePlan(program, feeds, fetches, *device_, options_, options_.threads));
    for (External& external : compiled.externals) {
      if (external.kind == Buffer::Kind::kDerived)
        external.kept = derived_.For(external.derivation.key);
    }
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
    StateBinding state(scope, writable);
    std::vector<Tensor> derived, prepared;
    std::vector<std::byte*> blocks(Address::kFirstExternal + plan.externals.size());
    const std::span externals = std::span(blocks).subspan(Address::kFirstExternal);
    for (size_t i = 0; i < externals.size(); ++i) {
      const External& external = plan.externals[i];
      if (external.kind == Buffer::Kind::kState) {
        SCULL_ASSIGN_OR_RETURN(externals[i], state.Bind(external));
      } else if (external.kind == Buffer::Kind::kDerived) {
        SCULL_ASSIGN_OR_RETURN(derived.emplace_back(),
                               Derived(external, *plan.preparation, scope, prepared));
        externals[i] = const_cast<std::byte*>(derived.back().bytes());
      } else if (external.kind != Buffer::Kind::kFetch) {
        // CheckPlan has proved that no step writes to a feed or a constant.
        const bool fed = external.kind == Buffer::Kind::kFeed;
        externals[i] =
            const_cast<std::byte*>((fed ? feeds.at(external.name) : external.constant).bytes());
      }
    }
    std::vector<Tensor> results;
    results.reserve(plan.fetches.size());
    for (const int i : plan.fetches) {
      SCULL_ASSIGN_OR_RETURN(Tensor result,
                             Tensor::Allocate(plan.externals[i].dtype, plan.externals[i].dims));
      externals[i] = results.emplace_back(std::move(result)).mutable_bytes();
    }
    SCULL_ASSIGN_OR_RETURN(ArenaPool::Block arena,
                           arenas_.Lease(plan.summary.arena_bytes, *device_));
    blocks[Address::kArena] = arena.memory.get();

    PlanRun run(plan, *device_, std::move(blocks));
    if (seconds != nullptr) {
      *seconds = scheduler_->RunTimed(run);
    } else {
      scheduler_->Run(run);
    }
    arenas_.Return(std::move(arena));
    if (!run.status().ok()) {
      if (run.wrote_state()) state.Invalidate(run.status());
      return run.status();
    }
    state.Commit();
    return results;
  }

  int threads() const { return options_.threads; }
  int64_t compilations() const { return compilations_; }

 private:
  // Runs the preparation, into `prepared`, when the first value is found to be out of date.
  absl::StatusOr<Tensor> Derived(const External& external, const Plan& preparation,
                                 const Scope& scope, std::vector<Tensor>& prepared) {
    // No two writes in a process share a version, so the latest tells one set of values from
    // another.
    uint64_t version = 0;
    for (const std::string& name : external.derivation.states)
      version = std::max(version, scope.Version(name));
    if (std::optional<Tensor> value = external.kept->Find(version)) return *std::move(value);
    if (prepared.empty()) {
      SCULL_ASSIGN_OR_RETURN(prepared, Run(preparation, {}, scope, nullptr));
    }
    return external.kept->Keep(version, prepared[external.derivation.fetch]);
  }

  ExecutorOptions options_;
  absl::Status status_;
  std::shared_ptr<const Device> device_;
  std::optional<Scheduler> scheduler_;
  PlanCache cache_;
  ArenaPool arenas_;
  DerivedValues derived_;
  std::atomic<int64_t> compilations_ = 0;
};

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
  SCULL_ASSIGN_OR_RETURN(const auto plan, impl_->PlanFor(program, feeds, fetches));
  return impl_->Run(*plan, feeds, scope, &scope);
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

int Executor::threads() const { return impl_->threads(); }
int64_t Executor::compilations() const { return impl_->compilations(); }

}  // namespace scull
