// scull bench
#include <sys/resource.h>

#include <algorithm>
#include <chrono>
#include <cmath>

#include "scull/io/safetensors.h"
#include "scull/tools/loading.h"
#include "scull/tools/report.h"

DEFINE_int64(steps, 0, "Time this many steps, from 1 to 10 million.");
DEFINE_validator(steps,
                 [](const char*, int64_t steps) { return steps >= 0 && steps <= 10'000'000; });
DEFINE_double(seconds, 2, "Time steps for this long, up to 3600; by default 2.");
DEFINE_validator(seconds, [](const char*, double time) { return time > 0 && time <= 3600; });
DEFINE_bool(profile, false, "List the kernels, slowest first.");

namespace scull {
namespace {

using Clock = std::chrono::steady_clock;

// The first steps of a run warm it up, and their losses are reported.
constexpr int kFirstSteps = 10;
constexpr int kCycledBatches = 4;
constexpr int kProfileRepeats = 15;

struct Workload {
  // Runs the step of that number.
  std::function<absl::Status(size_t)> step;
  std::function<absl::StatusOr<PlanSummary>()> profile;
  PlanSummary plan;
  int threads = 0;
};

double SecondsSince(Clock::time_point start) {
  return std::chrono::duration<double>(Clock::now() - start).count();
}

// Each step's time in milliseconds, sorted. At least one step runs.
absl::StatusOr<std::vector<double>> TimeSteps(const Workload& workload, int64_t most_steps,
                                              double most_seconds) {
  std::vector<double> times;
  const Clock::time_point start = Clock::now();
  do {
    const Clock::time_point before = Clock::now();
    SCULL_RETURN_IF_ERROR(workload.step(times.size()));
    times.push_back(1e3 * SecondsSince(before));
  } while (std::ssize(times) < most_steps && SecondsSince(start) < most_seconds);
  std::ranges::sort(times);
  return times;
}

double PeakRssMegabytes() {
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  return static_cast<double>(usage.ru_maxrss) / 1024;
}

Report::Table KernelTable(std::vector<StepSummary> steps) {
  std::ranges::sort(steps, std::greater(), &StepSummary::seconds);
  Report::Table table{{"name", "kernel", "ms", "gflops", "gb_per_s"}};
  for (const StepSummary& step : steps) {
    const double per_nanosecond = step.seconds > 0 ? 1e-9 / step.seconds : 0;
    table.rows.push_back({step.name, step.kernel, 1e3 * step.seconds, step.flops * per_nanosecond,
                          step.bytes * per_nanosecond});
  }
  return table;
}

absl::StatusOr<Report> Measure(const Workload& workload) {
  constexpr int64_t kMostSteps = 10'000'000;
  const bool by_steps = IsGiven("steps");
  const int64_t most_steps = by_steps ? FLAGS_steps : kMostSteps;
  SCULL_RETURN_IF_ERROR(TimeSteps(workload, most_steps, FLAGS_seconds / 10).status());  // Warm-up.
  SCULL_ASSIGN_OR_RETURN(const std::vector<double> times,
                         TimeSteps(workload, most_steps, by_steps ? INFINITY : FLAGS_seconds));
  const size_t count = times.size();
  double flops = 0;
  for (const StepSummary& step : workload.plan.steps) flops += step.flops;

  Report report;
  report.Add("step_ms", (times[(count - 1) / 2] + times[count / 2]) / 2);
  report.Add("min_step_ms", times.front());
  report.Add("steps", std::ssize(times));
  report.Add("threads", int64_t{workload.threads});
  report.Add("flops", flops);
  report.Add("compile_ms", 1e3 * workload.plan.compile_seconds);
  report.Add("peak_rss_mb", PeakRssMegabytes());
  if (FLAGS_profile) {
    SCULL_ASSIGN_OR_RETURN(PlanSummary profile, workload.profile());
    report.AddTable("kernels", KernelTable(std::move(profile.steps)));
  }
  return report;
}

absl::StatusOr<Report> BenchTraining(const Arguments& arguments) {
  SCULL_ASSIGN_OR_RETURN(const Job job, OpenJob(arguments));
  SCULL_ASSIGN_OR_RETURN(
      Trainer trainer, Trainer::Create(job.model, job.train->fields(), TrainerOptionsOf(job.run)));
  if (!FLAGS_weights.empty()) {
    SCULL_ASSIGN_OR_RETURN(const Safetensors weights, ReadSafetensors(FLAGS_weights));
    SCULL_RETURN_IF_ERROR(WithContext(trainer.SetWeights(weights.tensors), FLAGS_weights));
  }
  SCULL_ASSIGN_OR_RETURN(std::vector<TensorMap> batches, FirstBatches(job, kFirstSteps));
  SCULL_ASSIGN_OR_RETURN(PlanSummary plan, trainer.Compile(batches[0]));
  std::vector<double> losses;
  for (const TensorMap& batch : batches) {
    SCULL_ASSIGN_OR_RETURN(losses.emplace_back(), trainer.Step(batch));
  }

  // An epoch's short last batch would make the steps look faster.
  const auto rows_of = [](const TensorMap& batch) { return batch.begin()->second.dims()[0]; };
  const int64_t rows = rows_of(batches[0]);
  std::erase_if(batches, [&](const TensorMap& batch) { return rows_of(batch) != rows; });
  batches.resize(std::min<size_t>(batches.size(), kCycledBatches));
  SCULL_ASSIGN_OR_RETURN(
      Report report,
      Measure({[&](size_t step) { return trainer.Step(batches[step % batches.size()]).status(); },
               [&] { return trainer.Profile(batches[0], kProfileRepeats); }, std::move(plan),
               trainer.executor().threads()}));
  report.Add("batch_size", rows);
  report.Add("first_losses", std::move(losses));
  return report;
}

absl::StatusOr<Report> BenchInference(const Arguments& arguments) {
  const std::vector<NamedFile> files = ParseFileList(FLAGS_inputs, arguments.assignments);
  if (files.empty()) return UsageError("timing a model needs --inputs=FILE");
  SCULL_ASSIGN_OR_RETURN(const ModelAndInputs opened, OpenWithInputs(arguments.path, files));
  const Predictor& predictor = opened.predictor;
  const TensorMap& inputs = opened.inputs;
  SCULL_ASSIGN_OR_RETURN(PlanSummary plan, predictor.Compile(inputs));
  return Measure({[&](size_t) { return predictor.Predict(inputs).status(); },
                  [&] { return predictor.Profile(inputs, kProfileRepeats); }, std::move(plan),
                  predictor.executor().threads()});
}

absl::Status Bench(const Arguments& arguments) {
  if (IsGiven("steps") && IsGiven("seconds"))
    return UsageError("give --steps or --seconds, not both");
  if (IsGiven("steps") && FLAGS_steps == 0) return UsageError("--steps must be 1 or more");
  const auto info = FileSystem::Default().Stat(arguments.path);
  const bool is_model = IsGiven("inputs") || IsForeignModel(arguments.path) ||
                        (info.ok() && info->kind == FileKind::kDirectory);
  SCULL_ASSIGN_OR_RETURN(const Report report,
                         is_model ? BenchInference(arguments) : BenchTraining(arguments));
  report.Print();
  return {};
}

}  // namespace

Command BenchCommand() {
  return {
      .name = "bench",
      .summary = "Times a config's training steps, or a model's inference.",
      .usage = "CONFIG [key.path=value ...] | MODEL --inputs=FILE",
      .details = R"(A step is feed, forward, backward and update; step_ms is the median after a
warm-up. No file is written.

  scull bench lenet.yaml --threads=2 --profile)",
      .flags = {"steps", "seconds", "profile", "weights", "inputs", "threads", "device", "json"},
      .run = Bench};
}

}  // namespace scull
