// `scull eval` prints a config's loss and metrics for its newest checkpoint or for an exported
// model.

#include "scull/estimator/estimator.h"
#include "scull/estimator/loop/model_layout.h"
#include "scull/estimator/settings/precision.h"
#include "scull/io/quantize/quantize.h"
#include "scull/tools/support/loading.h"
#include "scull/tools/support/progress.h"
#include "scull/tools/support/report.h"

DEFINE_string(model, "", "An exported model, whose weights replace the checkpoint's.");

namespace scull {
namespace {

// With more classes, a confusion matrix is printed as a list of the pairs that occur.
constexpr int64_t kMostClassesInMatrix = 100;

std::string ClassName(int64_t index, int64_t classes, const std::vector<std::string>& names) {
  return classes == std::ssize(names) ? names[index] : Text(index);
}

Report::Table ConfusedPairs(const Tensor& counts, const std::vector<std::string>& class_names) {
  const int64_t classes = counts.dims()[0];
  const std::span<const double> cells = counts.data<double>();
  Report::Table table{{"label", "predicted", "rows"}};
  for (int64_t i = 0; i < std::ssize(cells); ++i) {
    if (cells[i] == 0) continue;
    table.rows.push_back({ClassName(i / classes, classes, class_names),
                          ClassName(i % classes, classes, class_names),
                          static_cast<int64_t>(cells[i])});
  }
  return table;
}

// A row for each label, with the count of each prediction.
Report::Table ConfusionTable(const Tensor& counts, const std::vector<std::string>& class_names) {
  const int64_t classes = counts.dims()[0];
  if (classes > kMostClassesInMatrix) return ConfusedPairs(counts, class_names);
  Report::Table table{{"label"}};
  for (int64_t label = 0; label < classes; ++label) {
    const std::string name = ClassName(label, classes, class_names);
    table.columns.push_back(Text("as ", name));
    std::vector<Report::Value>& row = table.rows.emplace_back(1, name);
    for (int64_t i = 0; i < classes; ++i)
      row.emplace_back(static_cast<int64_t>(counts.At(label * classes + i)));
  }
  return table;
}

// A model directory stands for the config that its run wrote there.
absl::StatusOr<std::string> ConfigToEvaluate(const std::string& path) {
  const auto info = FileSystem::Default().Stat(path);
  if (!info.ok() || info->kind != FileKind::kDirectory) return path;
  const std::string config = JoinPath(path, kResolvedConfigFile);
  if (Exists(config)) return config;
  return UsageError(path, " has no ", kResolvedConfigFile,
                    "; to evaluate an export, run 'scull eval CONFIG --model=", path, "'");
}

bool HasPackedRows(const Job& job, const Dataset& data) {
  return job.train_tokens != nullptr &&
         std::ranges::count(data.fields(), "position_ids", &Field::name) > 0;
}

absl::Status Eval(const Arguments& given) {
  Arguments arguments = given;
  SCULL_ASSIGN_OR_RETURN(arguments.path, ConfigToEvaluate(given.path));
  std::optional<InferenceModel> model;
  JobOptions options;
  SCULL_ASSIGN_OR_RETURN(options.ranks, JoinRanks());
  if (FLAGS_weight_bits != 0)
    options.overrides.push_back(Text("model.weight_bits=", FLAGS_weight_bits));
  if (!FLAGS_model.empty()) {
    SCULL_ASSIGN_OR_RETURN(model, OpenModel(FLAGS_model));
    options.evaluated_export = &*model;
    SCULL_ASSIGN_OR_RETURN(options.preprocessing, StoredPreprocessing(model->info));
    SCULL_ASSIGN_OR_RETURN(options.trained_csv, StoredCsvOptions(model->info.metadata));
  }
  SCULL_ASSIGN_OR_RETURN(Job job, OpenJob(arguments, std::move(options), JobNotes::kOfEvaluation));
  if (job.eval == nullptr) {
    return UsageError(arguments.path, ": nothing to evaluate on; set data.eval or data.validation");
  }
  // An export of the job's own run is in MODEL_DIR/export/NAME.
  if (FLAGS_model.empty() || AreSameFile(JoinPath(FLAGS_model, "../.."), job.run.model_dir)) {
    SCULL_ASSIGN_OR_RETURN(const std::string note, CheckRowsWereHeldOut(job));
    if (!note.empty()) Log(note);
  }
  const bool is_int8 = model && model->info.metadata.contains(kQuantizedKey);
  Log(Text("evaluating in ", is_int8 ? "int8, with any other layers in " : "",
           TrainerOptionsOf(job.run).executor.precision));
  // An evaluation makes no steps, so the display shows only its notes and warnings.
  job.run.hooks = {std::make_shared<ProgressDisplay>(/*log_steps=*/0)};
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
    if (HasPackedRows(job, *data))
      report.Remark(prefix + "examples", "packed rows, each with one or more rows of the data");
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
Where the best model is the final one, it reads that. A model directory
in place of CONFIG stands for the config.yaml in it.

  scull eval out data.eval=test.csv
  scull eval lenet.yaml --model=out/export/best)",
          .flags = {"model", "threads", "device", "precision", "weight-bits", "json"},
          .run = Eval};
}

}  // namespace scull
