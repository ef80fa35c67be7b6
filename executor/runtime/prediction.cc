#include "scull/executor/runtime/prediction.h"

#include <algorithm>
#include <chrono>
#include <cmath>
#include <utility>

#include "scull/executor/runtime/plan_cache.h"
#include "scull/executor/runtime/replay.h"
#include "scull/executor/runtime/runner.h"

namespace scull {
namespace {

// The first run pays for page faults, and any may be interrupted, so each step's fastest counts.
constexpr int kRuns = 4;

class Stopwatch {
 public:
  // The seconds since the last call, or since it was made.
  double Lap() {
    const Clock::time_point before = std::exchange(last_, Clock::now());
    return std::chrono::duration<double>(last_ - before).count();
  }

 private:
  using Clock = std::chrono::steady_clock;
  Clock::time_point last_ = Clock::now();
};

struct StepRecorder {
  int workers;
  StepTimes times;
  Stopwatch watch;
};

// Implements cpu::Parallel::run; `context` points to a StepRecorder. Each task gets the number of
// the worker in whose share it is. A loop of one task never comes here, and so counts as serial.
void RecordLoop(void* context, int64_t tasks, cpu::Parallel::Body body, const void* closure) {
  StepRecorder& recorder = *static_cast<StepRecorder*>(context);
  recorder.times.serial.push_back(recorder.watch.Lap());
  std::vector<double>& seconds = recorder.times.loops.emplace_back(tasks);
  const int64_t runners = std::min<int64_t>(recorder.workers, tasks);
  recorder.watch.Lap();  // The bookkeeping above is no part of the step.
  for (int worker = 0; worker < runners; ++worker) {
    for (int64_t task = tasks * worker / runners; task < tasks * (worker + 1) / runners; ++task) {
      body(closure, task, worker);
      seconds[task] = recorder.watch.Lap();
    }
  }
}

// Launches the step on this thread, with its work cut as for that many workers.
StepTimes RecordStep(PlanRun& run, int step, int workers) {
  StepRecorder recorder{workers};
  run.Launch(step, {workers, RecordLoop, &recorder});
  recorder.times.serial.push_back(recorder.watch.Lap());
  return std::move(recorder.times);
}

}  // namespace

absl::StatusOr<PredictedRun> PredictRun(const Program& program, const TensorMap& feeds,
                                        const std::vector<std::string>& fetches, Scope scope,
                                        const Device& device, ExecutorOptions options,
                                        int workers) {
  options.threads = workers;
  options.dump = nullptr;
  PlanCache plans(device, options);
  SCULL_ASSIGN_OR_RETURN(const auto plan, plans.Get(program, feeds, fetches));
  Runner runner(device, {.threads = 1});

  std::vector<StepTimes> fastest(plan->steps.size(), {.serial = {INFINITY}});
  double around_steps = INFINITY;  // Binding the state and the like, which one thread does.
  for (int i = 0; i < kRuns; ++i) {
    Stopwatch watch;
    double before_steps = 0;
    const auto record_steps = [&](PlanRun& run, Scheduler&) {
      before_steps = watch.Lap();
      for (int step = 0; step < std::ssize(fastest); ++step) {
        StepTimes times = RecordStep(run, step, plan->worth_threads ? workers : 1);
        if (times.TotalSeconds() < fastest[step].TotalSeconds()) fastest[step] = std::move(times);
      }
      watch.Lap();
    };
    SCULL_RETURN_IF_ERROR(runner.Run(*plan, feeds, scope, &scope, record_steps).status());
    around_steps = std::min(around_steps, before_steps + watch.Lap());
  }

  // A lone worker hands nothing over.
  PredictedRun run =
      Replay(*plan, fastest, workers, workers > 1 ? SharingCosts() : SharingCosts{0, 0, 0, 0, 0});
  run.seconds += around_steps;
  run.arena_bytes = plan->summary.arena_bytes;
  for (size_t i = 0; i < run.steps.size(); ++i) {
    const StepSummary& summary = plan->summary.steps[i];
    run.steps[i].name = summary.name;
    run.steps[i].kernel = summary.kernel;
    run.steps[i].bytes = summary.bytes;
  }
  return run;
}

}  // namespace scull
