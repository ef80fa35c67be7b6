#include "scull/executor/executor.h"

#include <algorithm>
#include <optional>

#include "scull/executor/cpu/kernels/support/targets.h"
#include "scull/executor/passes/passes.h"
#include "scull/executor/runtime/plan_cache.h"
#include "scull/executor/runtime/prediction.h"
#include "scull/executor/runtime/runner.h"
#include "scull/executor/runtime/step_counts.h"

namespace scull {
namespace {

absl::Status CheckOptions(const ExecutorOptions& options,
                          const absl::StatusOr<std::shared_ptr<const Device>>& device) {
  if (options.threads < 0 || options.threads > kMostThreads)
    return InvalidArgument("threads is ", options.threads, ", expected 0 to ", kMostThreads);
  if (options.plan_cache_size < 1)
    return InvalidArgument("plan_cache_size is ", options.plan_cache_size, ", expected 1 or more");
  for (const int workers : options.predicted_workers) {
    if (workers < 1 || workers > kMostThreads)
      return InvalidArgument("predicted_workers has ", workers, ", expected 1 to ", kMostThreads);
  }
  return device.ok() && *device == nullptr ? InvalidArgument("the device is null")
                                           : device.status();
}

}  // namespace

// `plans` compiles and `runner` runs. Neither exists unless `status` is OK.
class Executor::Impl {
 public:
  Impl(const ExecutorOptions& given, const absl::StatusOr<std::shared_ptr<const Device>>& opened)
      : options(given), status(CheckOptions(given, opened)) {
    if (!status.ok()) return;
    device = *opened;
    if (options.threads == 0) options.threads = std::min(DefaultThreadCount(), kMostThreads);
    runner.emplace(*device, options);
    plans.emplace(*device, options);
  }

  ExecutorOptions options;
  const absl::Status status;
  std::shared_ptr<const Device> device;
  std::optional<Runner> runner;
  std::optional<PlanCache> plans;
};

bool HasFastBFloat16() { return cpu::MultipliesPairsFast(); }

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
  SCULL_RETURN_IF_ERROR(impl_->status);
  StepCounts counts(program, scope);
  SCULL_RETURN_IF_ERROR(counts.Check());
  auto results =
      impl_->runner->RunWithOthers(impl_->plans->Get(program, feeds, fetches), feeds, scope);
  if (results.ok()) counts.NoteRun();
  return results;
}

absl::StatusOr<std::vector<Tensor>> Executor::Run(const Program& program, const TensorMap& feeds,
                                                  const std::vector<std::string>& fetches,
                                                  const Scope& scope) const {
  SCULL_RETURN_IF_ERROR(impl_->status);
  bool is_new = false;
  SCULL_ASSIGN_OR_RETURN(const auto plan, impl_->plans->Get(program, feeds, fetches, &is_new));
  auto results = impl_->runner->Run(*plan, feeds, scope, nullptr);
  // Refused requests of many shapes should not push out the plans that good ones use.
  if (is_new && !results.ok()) impl_->plans->Demote(*plan);
  return results;
}

absl::StatusOr<PlanSummary> Executor::Compile(const Program& program, const TensorMap& feeds,
                                              const std::vector<std::string>& fetches) const {
  SCULL_RETURN_IF_ERROR(impl_->status);
  SCULL_ASSIGN_OR_RETURN(const auto plan, impl_->plans->Get(program, feeds, fetches));
  return plan->summary;
}

absl::StatusOr<PlanSummary> Executor::Profile(const Program& program, const TensorMap& feeds,
                                              const std::vector<std::string>& fetches, Scope& scope,
                                              int repeats) const {
  if (repeats < 1) return InvalidArgument("repeats is ", repeats, ", expected 1 or more");
  SCULL_RETURN_IF_ERROR(impl_->status);
  SCULL_ASSIGN_OR_RETURN(const auto plan, impl_->plans->Get(program, feeds, fetches));
  std::vector<std::vector<double>> runs(repeats);
  for (std::vector<double>& seconds : runs) {
    const auto time = [&](PlanRun& run, Scheduler& threads) { seconds = threads.RunTimed(run); };
    SCULL_RETURN_IF_ERROR(impl_->runner->Run(*plan, feeds, scope, &scope, time).status());
  }
  PlanSummary summary = plan->summary;
  for (size_t step = 0; step < summary.steps.size(); ++step) {
    const auto median = runs.begin() + repeats / 2;
    std::ranges::nth_element(runs, median, {},
                             [step](const auto& seconds) { return seconds[step]; });
    summary.steps[step].seconds = (*median)[step];
  }
  if (plan->uses_chip || plan->uses_ranks) return summary;
  for (const int workers : impl_->options.predicted_workers) {
    SCULL_ASSIGN_OR_RETURN(
        summary.predictions.emplace_back(),
        PredictRun(program, feeds, fetches, scope, *impl_->device, impl_->options, workers));
  }
  return summary;
}

CommunicationStats Executor::communication() const {
  return impl_->runner ? impl_->runner->communication() : CommunicationStats();
}
int Executor::threads() const { return impl_->options.threads; }
int64_t Executor::compilations() const { return impl_->plans ? impl_->plans->compilations() : 0; }

}  // namespace scull
