// `scull bench` times a config's training steps or a model's inference, and can profile each
// kernel.
#include <algorithm>
#include <chrono>
#include <cmath>

#include "scull/estimator/memory/process_memory.h"
#include "scull/estimator/settings/precision.h"
#include "scull/io/safetensors.h"
#include "scull/io/tensor_file.h"
#include "scull/tools/bench/programs/machine.h"
#include "scull/tools/support/loading.h"
#include "scull/tools/support/plan_report.h"
#include "scull/tools/support/report.h"
#include "scull/tools/support/scaling_report.h"

DEFINE_int64(steps, 0, "Time this many steps, from 1 to 10 million.");
DEFINE_validator(steps,
                 [](const char*, int64_t steps) { return steps >= 0 && steps <= 10'000'000; });
DEFINE_double(seconds, 2, "Time steps for this long, up to 3600; by default 2.");
DEFINE_validator(seconds, [](const char*, double time) { return time > 0 && time <= 3600; });
DEFINE_int32(losses, 10, "Report the losses of this many first steps, from 1 to 10.");
DEFINE_validator(losses, [](const char*, int32_t count) { return count >= 1 && count <= 10; });
DEFINE_bool(profile, false, "List the kernels, slowest first, against the machine's peaks.");
DEFINE_double(arena_mb, 0, "Recompute values, so that a training step works in this many MB.");
DEFINE_validator(arena_mb, [](const char*, double size) { return size >= 0 && size <= 1e9; });
DEFINE_string(trace, "", "Write a profiled step to this file, as a Chrome trace.");
DEFINE_string(isa, "best", "Hold the kernels to avx512, avx2, neon or portable.");

namespace scull {
namespace {

using Clock = std::chrono::steady_clock;

// The timed steps take this many batches in turn, all of which are read beforehand.
constexpr int kCycledBatches = 4;
constexpr int kLeastProfileRepeats = 3;
constexpr int kMostProfileRepeats = 1000;

struct Workload {
  // Runs the step of that number.
  std::function<absl::Status(size_t)> step;
  std::function<absl::StatusOr<PlanSummary>(int repeats)> profile;
  PlanSummary plan;
  int threads = 0;
  // How long the steps that have already run took.
  double warm_seconds = 0;
  // For a language model, the mean number of tokens in a step.
  double tokens = 0;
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

absl::StatusOr<Report> Measure(const Workload& workload) {
  constexpr int64_t kMostSteps = 10'000'000;
  const bool by_steps = IsGiven("steps");
  const int64_t most_steps = by_steps ? FLAGS_steps : kMostSteps;
  if (const double warm_up = FLAGS_seconds / 10 - workload.warm_seconds; warm_up > 0)
    SCULL_RETURN_IF_ERROR(TimeSteps(workload, most_steps, warm_up).status());
  SCULL_ASSIGN_OR_RETURN(const std::vector<double> times,
                         TimeSteps(workload, most_steps, by_steps ? INFINITY : FLAGS_seconds));
  const size_t count = times.size();

  Report report;
  const double median = (times[(count - 1) / 2] + times[count / 2]) / 2;
  report.Add("step_ms", median);
  report.Add("min_step_ms", times.front());
  if (workload.tokens > 0) report.Add(kTokenSpeedName, 1e3 * workload.tokens / median);
  report.Add("steps", std::ssize(times));
  report.Add("threads", int64_t{workload.threads});
  report.Add("flops", FlopsOf(workload.plan));
  report.Add("compile_ms", 1e3 * workload.plan.compile_seconds);
  report.Add("arena_mb", static_cast<double>(workload.plan.arena_bytes) / kMegabyte);
  if (IsGiven("arena_mb")) {
    report.Add("recomputed_kernels",
               int64_t{std::ranges::count_if(workload.plan.steps, &StepSummary::is_recomputed)});
  }
  // getrusage would count what the parent process held before it started this one.
  report.Add("peak_rss_mb", MeasureProcess().value_or(ProcessMemory{.peak = NAN}).peak / kMegabyte);
  if (!FLAGS_profile && FLAGS_trace.empty()) return report;

  const int repeats =
      std::clamp(static_cast<int>(count), kLeastProfileRepeats, kMostProfileRepeats);
  SCULL_ASSIGN_OR_RETURN(const PlanSummary profile, workload.profile(repeats));
  if (FLAGS_profile) AddProfile(profile.steps, workload.threads, report);
  AddPredictions(profile.predictions, workload.threads, report);
  if (!FLAGS_trace.empty())
    SCULL_RETURN_IF_ERROR(WriteFileAtomically(FLAGS_trace, ChromeTrace(profile.steps)));
  return report;
}

// Adds what the first rank spent on communication, as means over the steps.
void AddCommunication(const CommunicationStats& before, const CommunicationStats& after,
                      Report& report) {
  const auto steps = static_cast<double>(FLAGS_steps);
  const double seconds = after.seconds - before.seconds,
               waited = after.waited_seconds - before.waited_seconds;
  report.Add("reductions", static_cast<double>(after.calls - before.calls) / steps);
  report.Add("reduced_mb", static_cast<double>(after.bytes - before.bytes) / steps / (1 << 20));
  report.Add("reduce_ms", 1e3 * seconds / steps);
  report.Add("waited_ms", 1e3 * waited / steps);
  report.Add("hidden_percent", 100 * std::max(0.0, 1 - waited / seconds));
}

absl::StatusOr<Report> BenchTraining(const Arguments& arguments) {
  SCULL_ASSIGN_OR_RETURN(const auto ranks, JoinRanks());
  if (ranks->size() > 1 && (!IsGiven("steps") || FLAGS_profile || IsGiven("trace")))
    return UsageError("on several ranks, give --steps, and neither --profile nor --trace");
  JobOptions loading;
  if (FLAGS_weight_bits != 0)
    loading.overrides.push_back(Text("model.weight_bits=", FLAGS_weight_bits));
  SCULL_ASSIGN_OR_RETURN(Job job, OpenJob(arguments, std::move(loading), JobNotes::kAll));
  SCULL_ASSIGN_OR_RETURN(job.run, ForThisRank(job.run));
  TrainerOptions options = TrainerOptionsOf(job.run);
  options.executor.predicted_workers = PredictedWorkers(options.executor.threads);
  if (IsGiven("arena_mb")) {
    if (job.run.device != "cpu") {
      return UsageError(
          "--arena-mb needs recomputation, which works on the CPU and not on the device '",
          job.run.device, "'");
    }
    options.executor.arena_budget = static_cast<size_t>(FLAGS_arena_mb * kMegabyte);
  }
  SCULL_ASSIGN_OR_RETURN(Trainer trainer, Trainer::Create(job.model, job.train->fields(), options));
  if (!FLAGS_weights.empty()) {
    SCULL_ASSIGN_OR_RETURN(const Safetensors weights, ReadSafetensors(FLAGS_weights));
    SCULL_ASSIGN_OR_RETURN(const TensorMap widened, WidenHalves(weights.tensors));
    SCULL_RETURN_IF_ERROR(WithContext(trainer.SetWeights(widened), FLAGS_weights));
  }
  SCULL_ASSIGN_OR_RETURN(std::vector<TensorMap> batches,
                         FirstBatches(job, std::max(FLAGS_losses, kCycledBatches)));
  const auto rows_of = [](const TensorMap& batch) { return batch.begin()->second.dims()[0]; };
  const auto own_rows = [&, part = BatchPart{ranks->rank(), ranks->size()}](TensorMap batch) {
    const int64_t rows = rows_of(batch);
    for (auto& [name, tensor] : batch) tensor = *tensor.Rows(part.Begin(rows), part.End(rows));
    return batch;
  };
  SCULL_ASSIGN_OR_RETURN(PlanSummary plan, trainer.Compile(own_rows(batches[0])));
  const Clock::time_point start = Clock::now();
  std::vector<double> losses;
  for (int step = 0; step < FLAGS_losses; ++step) {
    SCULL_ASSIGN_OR_RETURN(losses.emplace_back(), trainer.Step(own_rows(batches[step])));
  }
  // Ranks must run the same steps, so their clocks may not decide on more.
  const double warm_seconds = ranks->size() > 1 ? INFINITY : SecondsSince(start);
  const CommunicationStats before = trainer.executor().communication();

  // An epoch's short last batch would make the steps look faster.
  const int64_t rows = rows_of(batches[0]);
  std::erase_if(batches, [&](const TensorMap& batch) { return rows_of(batch) != rows; });
  batches.resize(std::min<size_t>(batches.size(), kCycledBatches));
  double tokens = 0;
  for (const TensorMap& batch : batches) {
    if (job.run.counts_tokens) tokens += static_cast<double>(CountTokens(batch).read);
  }
  tokens /= static_cast<double>(batches.size());
  std::ranges::transform(batches, batches.begin(), own_rows);
  SCULL_ASSIGN_OR_RETURN(
      Report report,
      Measure({[&](size_t step) { return trainer.Step(batches[step % batches.size()]).status(); },
               [&](int repeats) { return trainer.Profile(batches[0], repeats); }, std::move(plan),
               trainer.executor().threads(), warm_seconds, tokens}));
  if (ranks->size() > 1) AddCommunication(before, trainer.executor().communication(), report);
  report.Add("precision", ToString(TrainerOptionsOf(job.run).executor.precision));
  report.Add("batch_size", rows);
  report.Add("first_losses", std::move(losses));
  return report;
}

absl::StatusOr<Report> BenchInference(const Arguments& arguments) {
  const std::vector<NamedFile> files = ParseFileList(FLAGS_inputs, arguments.assignments);
  if (files.empty()) return UsageError("timing a model needs --inputs=FILE");
  if (IsGiven("arena_mb")) return UsageError("--arena-mb is for a config's training steps");
  if (FLAGS_weight_bits != 0) return UsageError("--weight-bits is for a config's training steps");
  SCULL_ASSIGN_OR_RETURN(const ModelAndInputs opened,
                         OpenWithInputs(arguments.path, files, ModelUse::kStructure));
  const Predictor& predictor = opened.predictor;
  const TensorMap& inputs = opened.inputs;
  SCULL_ASSIGN_OR_RETURN(PlanSummary plan, predictor.Compile(inputs));
  SCULL_ASSIGN_OR_RETURN(Report report,
                         Measure({[&](size_t) { return predictor.Predict(inputs).status(); },
                                  [&](int repeats) { return predictor.Profile(inputs, repeats); },
                                  std::move(plan), predictor.executor().threads()}));
  report.Add("precision", ToString(opened.precision));
  return report;
}

absl::Status Bench(const Arguments& arguments) {
  if (IsGiven("steps") && IsGiven("seconds"))
    return UsageError("give --steps or --seconds, not both");
  if (IsGiven("steps") && FLAGS_steps == 0) return UsageError("--steps must be 1 or more");
  const absl::StatusOr<std::string> isa = UseInstructionSet(FLAGS_isa);
  if (!isa.ok()) return AsUsageError(isa.status());
  if (IsGiven("trace")) {
    std::vector<NamedFile> inputs = ParseFileList(FLAGS_inputs, arguments.assignments);
    for (const std::string& path : {arguments.path, FLAGS_weights})
      inputs.push_back({.path = path});
    SCULL_RETURN_IF_ERROR(CheckOutputPath(FLAGS_trace, inputs));
  }
  SCULL_ASSIGN_OR_RETURN(Report report, NamesModel(arguments.path) ? BenchInference(arguments)
                                                                   : BenchTraining(arguments));
  report.Add("isa", *isa);
  report.Print();
  return {};
}

}  // namespace

Command BenchCommand() {
  return {.name = "bench",
          .summary = "Times a config's training steps, or a model's inference.",
          .usage = "CONFIG [key.path=value ...] | MODEL --inputs=FILE",
          .details = R"(A step is feed, forward, backward and update; step_ms is the median after a
warm-up. No file is written but the trace. A profile also predicts the step on more cores.

  scull bench lenet.yaml --threads=2 --profile)",
          .flags = {"steps", "seconds", "losses", "profile", "workers", "arena-mb", "trace", "isa",
                    "weights", "ignore-settings", "inputs", "threads", "device", "precision",
                    "weight-bits", "json"},
          .flag_descriptions = {{"weights",
                                 "A Caffe or Caffe2 net's weights, or safetensors for a config."}},
          .run = Bench};
}

}  // namespace scull
