// scull eval
#include "scull/estimator/estimator.h"
#include "scull/tools/loading.h"
#include "scull/tools/report.h"

DEFINE_string(model, "", "An exported model, whose weights replace the checkpoint's.");

namespace scull {
namespace {

class WarningLog : public Hook {
 public:
  void OnWarning(const std::string& message) override { Log(Text("warning: ", message)); }
};

absl::StatusOr<Evaluation> Evaluate(const Job& job) {
  const Estimator estimator(job.model, job.run);
  if (FLAGS_model.empty()) return estimator.Evaluate(*job.eval);
  SCULL_ASSIGN_OR_RETURN(const InferenceModel model, OpenModel(FLAGS_model));
  return estimator.Evaluate(*job.eval, model);
}

absl::Status Eval(const Arguments& arguments) {
  SCULL_ASSIGN_OR_RETURN(Job job, OpenJob(arguments));
  if (job.eval == nullptr) {
    return UsageError(arguments.path, ": nothing to evaluate on; set data.eval or data.validation");
  }
  job.run.hooks = {std::make_shared<WarningLog>()};
  SCULL_ASSIGN_OR_RETURN(const Evaluation evaluation, Evaluate(job));
  Report report;
  report.Add("step", evaluation.step);
  report.Add("examples", evaluation.examples);
  for (const auto& [name, value] : evaluation.metrics) report.Add(name, value);
  report.Print();
  return {};
}

}  // namespace

Command EvalCommand() {
  return {.name = "eval",
          .summary = "Prints the loss and metrics of a checkpoint or an exported model.",
          .usage = "CONFIG [key.path=value ...] [--model=MODEL]",
          .details = R"(Reads data.eval, or else the validation split, and the newest checkpoint.

  scull eval lenet.yaml --model=out/export/best)",
          .flags = {"model", "threads", "device", "json"},
          .run = Eval};
}

}  // namespace scull
