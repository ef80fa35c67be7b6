// `scull train` gives a config's job to an Estimator, shows its progress and lets a signal stop it
// after a save.
#include <csignal>

#include "scull/estimator/estimator.h"
#include "scull/estimator/settings/precision.h"
#include "scull/tools/support/loading.h"
#include "scull/tools/support/progress.h"
#include "scull/tools/support/report.h"
#include "scull/tools/support/signals.h"

namespace scull {
namespace {

void CatchSignals() {
  CatchStopSignals();
  // Ctrl-C also ends a `tee` that reads the log, which must not cost the checkpoint.
  std::signal(SIGPIPE, SIG_IGN);
}

// Until the run has started there is nothing to save, so a signal ends the process at once.
class StopOnSignal : public Hook {
 public:
  absl::Status OnStart(const Trainer&, const Progress&) override {
    CatchSignals();
    return {};
  }
};

Report ReportOf(const TrainResult& result, const std::string& model_dir) {
  Report report;
  report.Add("step", result.step);
  report.Add("steps_run", result.steps_run);
  if (result.evaluation && result.evaluation->step != result.step) {
    report.Remark("step", Text("the last step; the final model and the scores below are from step ",
                               result.evaluation->step));
  }
  if (result.evaluation) {
    for (const auto& [name, value] : result.evaluation->metrics) report.Add(name, value);
  }
  for (const auto& [set, evaluation] : result.named_evaluations) {
    for (const auto& [name, value] : evaluation.metrics) report.Add(Text(set, ".", name), value);
  }
  if (result.tokens_per_second) report.Add(kTokenSpeedName, *result.tokens_per_second);
  report.Add("report", JoinPath(model_dir, kReportFile));
  report.Add("final_model", JoinPath(model_dir, kFinalExportFolder));
  if (result.best && result.best->score) {
    report.Add("best_model", JoinPath(model_dir, kBestExportFolder));
    report.Add("best_step", result.best->step.value_or(0));
    if (result.best->step == 0)
      report.Remark("best_step", "no training step improved on the model that the run began with");
    report.Add(Text("best_", result.best->score->metric), result.best->score->value);
  }
  return report;
}

absl::Status Train(const Arguments& arguments) {
  SCULL_ASSIGN_OR_RETURN(const auto ranks, JoinRanks());
  JobOptions options{.ranks = ranks};
  if (FLAGS_weight_bits != 0)
    options.overrides.push_back(Text("model.weight_bits=", FLAGS_weight_bits));
  SCULL_ASSIGN_OR_RETURN(Job job, OpenJob(arguments, std::move(options), JobNotes::kAll));
  Log(Text("training in ", TrainerOptionsOf(job.run).executor.precision));
  if (ranks->rank() > 0) CatchSignals();  // It has no hooks.
  job.run.should_stop = StopIsRequested;
  const auto display = std::make_shared<ProgressDisplay>(job.run.log_steps);
  job.run.hooks.push_back(std::make_shared<StopOnSignal>());
  job.run.hooks.push_back(display);
  const Estimator estimator(job.model, job.run);
  const absl::StatusOr<TrainResult> result =
      job.validation ? estimator.TrainAndEvaluate(*job.train, *job.validation)
                     : estimator.Train(*job.train);
  display->EraseBar();
  SCULL_RETURN_IF_ERROR(result.status());
  if (result->ending == Ending::kInterrupted) {
    return absl::CancelledError(
        Text("interrupted, and saved at step ", result->step, "; the same command resumes"));
  }
  if (job.validation == nullptr) {
    Log("note: the model has no score, since no rows were held out for validation. To get one, run "
        "'scull eval' with data.eval=FILE, or start a new run with data.validation=0.2");
  }
  ReportOf(*result, job.run.model_dir).Print();
  return {};
}

}  // namespace

Command TrainCommand() {
  return {.name = "train",
          .summary = "Trains, evaluates and exports a config's model.",
          .usage = "CONFIG [key.path=value ...]",
          .details = R"(Resumes when run.model_dir holds a checkpoint of the same job and data.
Ctrl-C, SIGTERM or SIGHUP finishes the step and saves.

  scull train lenet.yaml run.model_dir=out/short run.max_steps=500)",
          .flags = {"threads", "device", "precision", "weight-bits", "json"},
          .run = Train};
}

}  // namespace scull
