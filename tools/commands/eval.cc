// scull eval
#include <ranges>

#include "scull/estimator/estimator.h"
#include "scull/estimator/identity/run_identity.h"
#include "scull/tools/support/loading.h"
#include "scull/tools/support/report.h"

DEFINE_string(model, "", "An exported model, whose weights replace the checkpoint's.");

namespace scull {
namespace {

class WarningLog : public Hook {
 public:
  void OnNote(const std::string& message) override { Log(message); }
  void OnWarning(const std::string& message) override { Log(Text("warning: ", message)); }
};

// A row for each label, with the count of each prediction.
Report::Table ConfusionTable(const Tensor& counts, const std::vector<std::string>& class_names) {
  const int64_t classes = counts.dims()[0];
  Report::Table table{{"label"}};
  for (int64_t label = 0; label < classes; ++label) {
    const std::string name = classes == std::ssize(class_names) ? class_names[label] : Text(label);
    table.columns.push_back(Text("as ", name));
    std::vector<Report::Value>& row = table.rows.emplace_back(1, name);
    for (int64_t i = 0; i < classes; ++i)
      row.emplace_back(static_cast<int64_t>(counts.At(label * classes + i)));
  }
  return table;
}

// The split is drawn from the data as it is now. If that has changed, it holds out rows that the
// run's models were trained on, and their scores would flatter them.
absl::Status CheckRowsWereHeldOut(const Job& job) {
  const std::string& model_dir = job.run.model_dir;
  const bool is_of_this_run =
      FLAGS_model.empty() || AreSameFile(JoinPath(FLAGS_model, "../.."), model_dir);
  if (!job.eval_is_held_out || !is_of_this_run || job.run.allow_changed_model) return {};
  const std::string folder = JoinPath(model_dir, kCheckpointsFolder);
  const Ints steps = ListCheckpointSteps(folder).value_or(Ints());
  for (const int64_t step : steps | std::views::reverse) {
    const absl::StatusOr<CheckpointState> state = ReadCheckpointState(CheckpointPath(folder, step));
    if (!state.ok()) continue;
    SCULL_ASSIGN_OR_RETURN(const bool is_same_split, WasTrainedOn(*state, *job.train));
    if (is_same_split) break;
    // Of a run that held nothing out, a split can only be meant as a sample of its training rows.
    if (HasIdentity(*state) && SettingIn(*state, "data.validation").empty()) {
      Log("the run held no rows out, so this evaluates rows that it trained on");
      break;
    }
    return absl::FailedPreconditionError(
        Text("data.train or its split has changed since the run in ", model_dir,
             ", so the validation split may hold rows that it trained on; name the rows to "
             "evaluate in data.eval"));
  }
  return {};
}

absl::Status Eval(const Arguments& arguments) {
  std::optional<InferenceModel> model;
  JobOptions options;
  SCULL_ASSIGN_OR_RETURN(options.ranks, JoinRanks());
  if (!FLAGS_model.empty()) {
    SCULL_ASSIGN_OR_RETURN(model, OpenModel(FLAGS_model));
    SCULL_ASSIGN_OR_RETURN(options.preprocessing, StoredPreprocessing(*model));
  }
  SCULL_ASSIGN_OR_RETURN(Job job, OpenJob(arguments, std::move(options)));
  if (job.eval == nullptr) {
    return UsageError(arguments.path, ": nothing to evaluate on; set data.eval or data.validation");
  }
  SCULL_RETURN_IF_ERROR(CheckRowsWereHeldOut(job));
  job.run.hooks = {std::make_shared<WarningLog>()};
  const Estimator estimator(job.model, job.run);
  Report report;
  std::vector<NamedDataset> sets = job.run.eval_sets;
  if (sets.empty()) sets.push_back({"", job.eval});
  for (const auto& [name, data] : sets) {
    SCULL_ASSIGN_OR_RETURN(const Evaluation evaluation,
                           model ? estimator.Evaluate(*data, *model) : estimator.Evaluate(*data));
    const std::string prefix = name.empty() ? "" : name + ".";
    if (name == sets[0].name) report.Add("step", evaluation.step);
    report.Add(prefix + "examples", evaluation.examples);
    for (const auto& [metric, value] : evaluation.metrics) report.Add(prefix + metric, value);
    if (const auto found = evaluation.tables.find(kConfusionMetric);
        found != evaluation.tables.end())
      report.AddTable(prefix + kConfusionMetric,
                      ConfusionTable(found->second, job.run.model_info.class_names));
  }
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
