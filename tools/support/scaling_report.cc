#include "scull/tools/support/scaling_report.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <optional>
#include <set>

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "scull/estimator/memory/process_memory.h"
#include "scull/executor/executor.h"
#include "scull/tools/commands/command.h"

namespace {

// No value unless the text is "none" or a list of possible numbers of threads.
std::optional<std::vector<int>> ParseWorkers(const std::string& text) {
  std::vector<int> counts;
  if (text == "none") return counts;
  for (const auto word : absl::StrSplit(text, ',')) {
    int& count = counts.emplace_back();
    if (!absl::SimpleAtoi(word, &count) || count < 1 || count > scull::kMostThreads)
      return std::nullopt;
  }
  return counts;
}

}  // namespace

DEFINE_string(workers, "16,2,4,8,32,64",
              "A profile predicts the step on these many cores, up to 256, and details the first; "
              "or none.");
DEFINE_validator(workers, [](const char*, const std::string& text) {
  return ParseWorkers(text).has_value();
});

namespace scull {
namespace {

constexpr size_t kListedSteps = 20;

double Milliseconds(double seconds) { return std::round(1e7 * seconds) / 1e4; }
double TwoDecimals(double value) { return std::round(100 * value) / 100; }

void AddTo(PredictedStep& total, const PredictedStep& step) {
  total.bytes += step.bytes;
  total.loops += step.loops;
  total.tasks += step.tasks;
  total.work_seconds += step.work_seconds;
  total.serial_seconds += step.serial_seconds;
  total.seconds += step.seconds;
  total.lost_seconds += step.lost_seconds;
}

std::map<std::string, PredictedStep> PredictionsByKernel(const PredictedRun& run) {
  std::map<std::string, PredictedStep> totals;
  for (const PredictedStep& step : run.steps) AddTo(totals[step.kernel], step);
  return totals;
}

double TasksPerLoop(const PredictedStep& step) {
  if (step.loops == 0) return 0;
  return TwoDecimals(static_cast<double>(step.tasks) / static_cast<double>(step.loops));
}

Report::Table ScalingTable(const std::vector<PredictedRun>& runs, const PredictedRun& alone) {
  Report::Table table{
      {"workers", "step_ms", "speed_up", "work_ms", "serial_ms", "needed_gb_per_s", "arena_mb"}};
  for (const PredictedRun& run : runs) {
    PredictedStep total;
    for (const PredictedStep& step : run.steps) AddTo(total, step);
    table.rows.push_back({int64_t{run.workers}, Milliseconds(run.seconds),
                          TwoDecimals(alone.seconds / run.seconds),
                          Milliseconds(total.work_seconds), Milliseconds(total.serial_seconds),
                          TwoDecimals(1e-9 * total.bytes / run.seconds),
                          TwoDecimals(static_cast<double>(run.arena_bytes) / kMegabyte)});
  }
  return table;
}

// A kernel loses time where workers are idle, and where cutting its work makes more of it.
Report::Table KernelLosses(const PredictedRun& run, const PredictedRun& alone) {
  std::map<std::string, PredictedStep> uncut = PredictionsByKernel(alone);
  std::multimap<double, std::vector<Report::Value>, std::greater<>> by_loss;
  for (const auto& [kernel, total] : PredictionsByKernel(run)) {
    const double extra_work = total.work_seconds - uncut[kernel].work_seconds;
    const double lost = total.lost_seconds + extra_work / run.workers;
    by_loss.insert({lost,
                    {kernel, Milliseconds(lost), Milliseconds(total.lost_seconds),
                     Milliseconds(uncut[kernel].work_seconds), Milliseconds(total.work_seconds),
                     Milliseconds(total.serial_seconds), total.loops, TasksPerLoop(total)}});
  }
  Report::Table table{{"kernel", "lost_ms", "idle_ms", "one_thread_ms", "work_ms", "serial_ms",
                       "loops", "tasks_per_loop"}};
  for (const auto& [lost, row] : by_loss) table.rows.push_back(row);
  return table;
}

Report::Table StepLosses(std::vector<PredictedStep> steps) {
  std::ranges::stable_sort(steps, std::greater(), &PredictedStep::lost_seconds);
  steps.resize(std::min(steps.size(), kListedSteps));
  Report::Table table{
      {"name", "kernel", "idle_ms", "ms", "work_ms", "serial_ms", "loops", "tasks_per_loop"}};
  for (const PredictedStep& step : steps) {
    table.rows.push_back({step.name, step.kernel, Milliseconds(step.lost_seconds),
                          Milliseconds(step.seconds), Milliseconds(step.work_seconds),
                          Milliseconds(step.serial_seconds), step.loops, TasksPerLoop(step)});
  }
  return table;
}

}  // namespace

std::vector<int> PredictedWorkers(int threads) {
  const std::vector<int> asked = *ParseWorkers(FLAGS_workers);
  if (!FLAGS_profile || asked.empty()) return {};
  std::set<int> counts(asked.begin(), asked.end());
  counts.insert({1, threads > 0 ? threads : std::min(DefaultThreadCount(), kMostThreads)});
  return {counts.begin(), counts.end()};
}

void AddPredictions(const std::vector<PredictedRun>& runs, int threads, Report& report) {
  if (runs.empty()) return;
  const auto run_on = [&](int workers) -> const PredictedRun& {
    return *std::ranges::find(runs, workers, &PredictedRun::workers);
  };
  const PredictedRun& detailed = run_on(ParseWorkers(FLAGS_workers)->front());
  report.Add("predicted_step_ms", Milliseconds(run_on(threads).seconds));
  report.Add("prediction",
             "simulated from tasks timed on one thread; it ignores memory bandwidth "
             "and traffic between caches");
  report.Add("predicted_losses_workers", int64_t{detailed.workers});
  report.AddTable("predicted_scaling", ScalingTable(runs, run_on(1)));
  report.AddTable("predicted_kernel_losses", KernelLosses(detailed, run_on(1)));
  report.AddTable("predicted_step_losses", StepLosses(detailed.steps));
}

}  // namespace scull
