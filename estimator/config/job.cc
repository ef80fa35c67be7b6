#include "scull/estimator/config/job.h"

#include "absl/strings/str_join.h"
#include "scull/estimator/config/context.h"
#include "scull/estimator/config/data.h"
#include "scull/estimator/config/schema.h"
#include "scull/estimator/config/template.h"
#include "scull/estimator/config/yaml.h"
#include "scull/executor/device.h"

namespace scull {
namespace {

constexpr char kResolvedHeader[] = "# The config as resolved. Scull rewrites it at each run.\n";
constexpr int kDefaultEpochs = 10;

class ResolvedConfigWriter : public Hook {
 public:
  ResolvedConfigWriter(std::string path, std::string text, FileSystem& files)
      : path_(std::move(path)), text_(std::move(text)), files_(files) {}

  absl::Status OnStart(const Trainer&, const Progress&) override {
    const absl::StatusOr<std::string> old = ReadFile(path_, 64 * kMaxConfigBytes, files_);
    if (!old.ok() && !absl::IsNotFound(old.status())) return old.status();
    // Without the line break, which an editor may have changed.
    if (old.ok() &&
        old->find(kResolvedHeader, 0, sizeof(kResolvedHeader) - 2) == std::string::npos) {
      return absl::FailedPreconditionError(Text(
          path_, " was not written by Scull and would be replaced; set another run.model_dir"));
    }
    return WriteFileAtomically(path_, text_, files_);
  }

 private:
  std::string path_;
  std::string text_;
  FileSystem& files_;
};

// The schema has checked every value that this reads.
RunConfig ReadRunConfig(const ConfigNode& config, const JobOptions& options) {
  const ConfigNode& run = config["run"];
  const ConfigNode& best = config["export"]["best"];
  const auto optional = [](const ConfigNode& node) {
    return node.is_null() ? std::nullopt : std::optional(*node.AsInt());
  };
  return {
      .model_dir = run["model_dir"].text,
      .max_steps = optional(run["max_steps"]),
      .epochs = optional(run["epochs"]),
      .batch_size = *config["data"]["batch_size"].AsInt(),
      .shuffle = *config["data"]["shuffle"].AsBool(),
      .seed = *run["seed"].AsInt(),
      .threads = static_cast<int>(*run["threads"].AsInt()),
      .device = run["device"].text,
      .log_steps = *run["log_steps"].AsInt(),
      .save_steps = *run["save_steps"].AsInt(),
      .eval_steps = *run["eval_steps"].AsInt(),
      .keep_checkpoints = static_cast<int>(*run["keep_checkpoints"].AsInt()),
      .allow_changed_model = run["allow_changed_model"].AsBool().value_or(false),
      .best = {best["metric"].text, optional(best["patience"]).value_or(0),
               best["min_delta"].AsDouble().value_or(0),
               best["checkpoint"].AsBool().value_or(false)},
      .ops = options.catalogue.ops,
      .files = options.files,
      .passes = {.winograd = run["winograd"].AsBool().value_or(true)},
      .save_seconds = run["save_seconds"].AsDouble().value_or(0),
      .keep_every_steps = optional(run["keep_every_steps"]).value_or(0),
      .memory_limit_mb = optional(run["memory_limit_mb"]).value_or(0),
      .sync_batch_norm = run["sync_batch_norm"].AsBool().value_or(false),
  };
}

absl::StatusOr<WarmStart> ReadWarmStart(const ConfigNode& node) {
  if (!node.is_null() && node["from"].is_null())
    return node.Error("needs 'from', a file or folder of weights");
  WarmStart start{node["from"].text, node["match"].Texts(), node["skip"].Texts()};
  const ConfigNode& rename = node["rename"];
  if (!rename.is_map() && !rename.is_null())
    return rename.Expected("a map from the model's prefixes to the file's");
  for (const ConfigNode& prefix : rename.children) {
    if (!prefix.children.empty()) return prefix.Expected("text");
    start.rename[prefix.key] = prefix.text;
  }
  return start;
}

void AssignDatasets(const JobData& data, Job& job) {
  job.train = data.train;
  job.eval = data.evals.empty() ? data.held_out : data.evals[0].data;
  job.validation = data.held_out != nullptr ? data.held_out : job.eval;
  if (!data.evals.empty() && !data.evals[0].name.empty()) job.run.eval_sets = data.evals;
}

// The model then sees the fields that preprocessing derives.
void AddPreprocessing(const JobData& data, ConfigContext& context) {
  context.preprocessing = std::make_shared<const Preprocessing>(*data.preprocessing);
  context.class_counts = data.class_counts;
  context.checks_fit = !data.preprocessing_is_stored;
  context.info = WithPreprocessing(context.info, *data.preprocessing);
  const Builder unused(context.typed.catalogue().ops);
  context.fields = Preprocessed(Features(unused, context.fields), *data.preprocessing).fields();
  for (const Column& label : data.preprocessing->labels) context.targets.insert(label.field);
}

absl::StatusOr<std::string> ReadLabel(ConfigNode& node, ConfigContext& context) {
  if (node.is_list())
    return context.FindField(kLabelsField) != nullptr ? kLabelsField : node.children[0].text;
  if (node.is_null() && context.FindField("label") != nullptr) {
    context.Infer(node, "label", "the field of that name");
  }
  if (node.is_null() || context.FindField(node.text) != nullptr) return node.text;
  return node.Error("the data has no field '", node.text, "'",
                    DidYouMean(node.text, context.FieldNames()));
}

// `eval` must have each field that the evaluation reads, with rows of the same shape.
absl::Status CheckEvalFields(const ConfigNode& node, const Dataset& eval, const Job& job,
                             const Builder& evaluation) {
  const std::vector<Field>& given = eval.fields();
  for (const Field& field : job.train->fields()) {
    if (!evaluation.Find(field.name)) continue;
    const auto found = std::ranges::find(given, field.name, &Field::name);
    if (found == given.end()) return node.Error("has no field '", field.name, "'");
    if (found->row_dims != field.row_dims) {
      return node.Error("the rows of '", field.name, "' are ", found->row_dims,
                        ", but in data.train they are ", field.row_dims);
    }
  }
  return {};
}

absl::Status CheckBest(const ConfigNode& best, const Job& job, const ModelSpec& evaluation) {
  if (best.is_null()) return {};
  if (job.validation == nullptr) return best.Error("needs data.validation or data.eval");
  std::vector<std::string> names = {kLossMetric};
  for (const auto& [name, metric] : evaluation.metrics) {
    if (metric.finish) names.push_back(name);
  }
  const std::string& name = job.run.best.metric;
  if (std::ranges::count(names, name) > 0) return {};
  return best["metric"].Error("'", name,
                              "' is not among the metrics: ", absl::StrJoin(names, ", "));
}

// Builds the model, so that whatever is wrong with the config is found before any run.
absl::Status CheckJob(const ConfigNode& config, const Job& job) {
  SCULL_RETURN_IF_ERROR(
      WithContext(OpenDevice(job.run.device).status(), config["run"]["device"].Where()));
  for (const Mode mode : {Mode::kTrain, Mode::kEval}) {
    const Builder builder(job.run.ops);
    const ModelSpec spec = job.model(Features(builder, job.train->fields()), mode);
    SCULL_RETURN_IF_ERROR(builder.status());
    if (mode == Mode::kTrain) {
      // Only the whole program shows that a pattern matches nothing.
      const ConfigNode& freeze = config["model"]["freeze"];
      if (!freeze.is_null())
        SCULL_RETURN_IF_ERROR(WithContext(builder.Build().status(), freeze.Where()));
      continue;
    }
    const ConfigNode& eval = config["data"]["eval"];
    if (!eval.is_null() && !eval.is_list())
      SCULL_RETURN_IF_ERROR(CheckEvalFields(eval, *job.eval, job, builder));
    for (size_t i = 0; i < job.run.eval_sets.size(); ++i)
      SCULL_RETURN_IF_ERROR(
          CheckEvalFields(eval.children[i], *job.run.eval_sets[i].data, job, builder));
    SCULL_RETURN_IF_ERROR(CheckBest(config["export"]["best"], job, spec));
  }
  return {};
}

}  // namespace

absl::StatusOr<Job> LoadJob(const std::string& path, const JobOptions& options) {
  SCULL_ASSIGN_OR_RETURN(ConfigNode config, ReadConfig(path, options.overrides, *options.files));
  std::optional<ImportedModel> imported;
  if (!config["model"]["import"].is_null()) {
    SCULL_ASSIGN_OR_RETURN(imported, LoadImport(config["model"], *options.files));
  }
  SCULL_ASSIGN_OR_RETURN(JobData data, ReadData(config, imported ? &*imported : nullptr, options));
  SCULL_RETURN_IF_ERROR(InferJob(config, data));
  Job job{.notes = data.notes, .warnings = data.warnings};
  if (ConfigNode& run = config.Child("run");
      run["max_steps"].is_null() && run["epochs"].is_null()) {
    run.Child("epochs").Set(Text(kDefaultEpochs));
    job.notes.push_back(Text("run.epochs: ", kDefaultEpochs, " (the default)"));
  }
  job.run = ReadRunConfig(config, options);
  SCULL_ASSIGN_OR_RETURN(job.run.warm_start, ReadWarmStart(config["run"]["warm_start"]));
  AssignDatasets(data, job);

  // A bad value is refused later, with the optimizer.
  const int64_t accumulate = config["optimizer"]["accumulate"].AsInt().value_or(1);
  const int64_t steps = TotalSteps(job.run, *job.train, accumulate).value_or(0);
  ConfigContext context{TypedReader(options.catalogue, steps, options.writes_template),
                        options.metrics, *options.files, job.train->fields()};
  context.labelled = {job.train.get()};
  if (data.held_out != nullptr) context.labelled.push_back(data.held_out.get());
  context.imported = imported;
  context.writes_template = options.writes_template;
  if (data.preprocessing) AddPreprocessing(data, context);
  SCULL_ASSIGN_OR_RETURN(context.label, ReadLabel(config.Child("data").Child("label"), context));
  SCULL_ASSIGN_OR_RETURN(job.model, ReadModelFunction(config, context));
  SCULL_RETURN_IF_ERROR(CheckJob(config, job));
  job.notes.insert(job.notes.end(), context.notes.begin(), context.notes.end());
  job.warnings.insert(job.warnings.end(), context.warnings.begin(), context.warnings.end());
  job.run.model_info = context.info;
  if (context.imported) job.import_report = context.imported->report();

  if (options.writes_template) job.resolved = ToTemplate(config, context.preprocessing.get());
  config.Child("run").Child("model_dir").Set(".");  // So that the directory can be moved.
  const std::string resolved = kResolvedHeader + ToYaml(config);
  if (!options.writes_template) job.resolved = resolved;
  job.run.hooks.push_back(std::make_shared<ResolvedConfigWriter>(
      JoinPath(job.run.model_dir, kResolvedConfigFile), resolved, *options.files));
  return job;
}

absl::StatusOr<CsvOptions> ParseCsvOptions(const std::vector<std::string>& assignments) {
  std::vector<std::string> overrides;
  for (const std::string& assignment : assignments) {
    overrides.push_back(assignment.starts_with("data.") ? assignment : "data." + assignment);
    if (!overrides.back().starts_with("data.csv."))
      return InvalidArgument("'", assignment, "' is not csv.KEY=VALUE");
  }
  SCULL_ASSIGN_OR_RETURN(const ConfigNode config, ReadConfig("", overrides, FileSystem::Default()));
  return ReadCsvOptions(config["data"]["csv"]);
}

}  // namespace scull
