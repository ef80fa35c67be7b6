#include "scull/estimator/config/job.h"

#include <ranges>

#include "absl/strings/str_join.h"
#include "scull/estimator/config/context.h"
#include "scull/estimator/config/data/data.h"
#include "scull/estimator/config/language/language_job.h"
#include "scull/estimator/config/model/frozen_base.h"
#include "scull/estimator/config/record/earlier_export.h"
#include "scull/estimator/config/record/stored_run.h"
#include "scull/estimator/config/record/unrecorded_run.h"
#include "scull/estimator/config/record/watched_files.h"
#include "scull/estimator/config/review/job_reviewer.h"
#include "scull/estimator/config/syntax/schema.h"
#include "scull/estimator/config/syntax/template.h"
#include "scull/estimator/config/syntax/yaml.h"
#include "scull/estimator/identity/run_identity.h"
#include "scull/estimator/loop/model_directory.h"
#include "scull/estimator/loop/newest_checkpoint.h"
#include "scull/estimator/settings/declared_settings.h"
#include "scull/estimator/settings/precision.h"
#include "scull/estimator/step/team.h"
#include "scull/executor/devices.h"
#include "scull/io/adapters.h"
#include "scull/io/data/columns/cells.h"

namespace scull {
namespace {

// The schema has checked the type and the range of every value that these read.
void ReadValue(const ConfigNode& node, bool* value) { *value = *node.AsBool(); }
void ReadValue(const ConfigNode& node, int* value) { *value = static_cast<int>(*node.AsInt()); }
void ReadValue(const ConfigNode& node, double* value) { *value = *node.AsDouble(); }
void ReadValue(const ConfigNode& node, std::string* value) { *value = node.text; }
void ReadValue(const ConfigNode& node, std::optional<RunPrecision>* value) {
  *value = *ParsePrecision(node.text);
}
void ReadValue(const ConfigNode& node, auto* value) { *value = *node.AsInt(); }

RunConfig ReadRunConfig(const ConfigNode& config, const JobOptions& options) {
  RunConfig run{.ops = options.catalogue.ops, .files = options.files};
  for (const RunSetting& setting : DeclaredSettings(run)) {
    const ConfigNode& node = NodeAt(config, setting.key);
    if (!node.is_null()) std::visit([&](auto* value) { ReadValue(node, value); }, setting.value);
  }
  return run;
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
  job.train_tokens = data.train_tokens;
  job.tokenizer = data.tokenizer;
  job.eval = data.evals.empty() ? data.held_out : data.evals[0].data;
  job.eval_is_held_out = data.evals.empty() && data.held_out != nullptr;
  job.validation = data.held_out != nullptr ? data.held_out : job.eval;
  if (!data.evals.empty() && !data.evals[0].name.empty()) job.run.eval_sets = data.evals;
}

// Replaces the fields of the context by those that preprocessing derives, which the model sees.
void AddPreprocessing(const JobData& data, ConfigContext& context) {
  context.preprocessing = std::make_shared<const Preprocessing>(*data.preprocessing);
  context.class_counts = data.class_counts;
  context.info = WithPreprocessing(context.info, *data.preprocessing);
  context.info.metadata[kSavedAsKey] = ToJson(data.saved_as);
  const Builder unused(context.typed.catalogue().ops);
  context.fields = Preprocessed(Features(unused, context.fields), *data.preprocessing).fields();
  for (const Column& label : data.preprocessing->labels) context.targets.insert(label.field);
  // These say how the rows were made, and are no input for a model.
  context.targets.insert({kGroupField, kImageSizeField, kWordsField});
}

absl::StatusOr<std::string> ReadLabel(ConfigNode& node, ConfigContext& context) {
  if (node.is_list())
    return context.FindField(kLabelsField) != nullptr ? kLabelsField : node.children[0].text;
  if (node.is_null() && context.FindField("label") != nullptr) {
    context.Infer(node, "label", "the field of that name");
  }
  if (node.is_null() || context.FindField(node.text) != nullptr) return node.text;
  return node.Error("the data has no field '", node.text, "'",
                    DidYouMean(node.text, NamesOf(context.fields)));
}

// `eval` must have each field that the evaluation reads, with rows of the same shape. A language
// model's may have another length.
absl::Status CheckEvalFields(const ConfigNode& node, const Dataset& eval, const Job& job,
                             const Builder& evaluation) {
  const std::vector<Field>& given = eval.fields();
  for (const Field& field : job.train->fields()) {
    if (!evaluation.Find(field.name)) continue;
    const auto found = std::ranges::find(given, field.name, &Field::name);
    if (found == given.end()) return node.Error("has no field '", field.name, "'");
    const bool may_differ = job.run.counts_tokens && found->row_dims.size() == 1;
    if (found->row_dims != field.row_dims && !may_differ) {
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

// An import's report leaves the adapter out, since the imported model does not hold it.
void NoteAdapterSize(const Builder& training, std::vector<std::string>& notes) {
  int64_t tensors = 0, values = 0;
  for (const Var& parameter : training.Parameters()) {
    if (!IsLoraWeight(parameter.name())) continue;
    ++tensors;
    values += Product(parameter.shape()).value();
  }
  if (tensors > 0)
    notes.push_back(
        Text("a LoRA adapter of ", tensors, " trainable weights (", values, " values)"));
}

// Builds the model, so that whatever is wrong with the config is found before any run. It also
// notes the size of any adapter.
absl::Status CheckJob(const ConfigNode& config, Job& job) {
  for (const Mode mode : {Mode::kTrain, Mode::kEval}) {
    const Builder builder(job.run.ops);
    const ModelSpec spec = job.model(Features(builder, job.train->fields()), mode);
    SCULL_RETURN_IF_ERROR(builder.status());
    if (mode == Mode::kTrain) {
      NoteAdapterSize(builder, job.notes);
      // Only the whole program shows that a pattern matches nothing.
      const ConfigNode& freeze = config["model"]["freeze"];
      if (!freeze.is_null()) SCULL_RETURN_IF_ERROR(freeze.Blame(builder.Build()).status());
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

void InferPrecision(const std::optional<ImportedModel>& imported, ConfigNode& run,
                    std::vector<std::string>& notes) {
  if (!run["precision"].is_null()) return;
  const RunPrecision precision =
      imported ? DefaultPrecision(imported->report(), run["device"].text) : RunPrecision::kFloat32;
  run.Child("precision").Set(ToString(precision));
  if (precision == RunPrecision::kBFloat16)
    notes.emplace_back("run.precision: bfloat16 (the imported weights are stored in it)");
}

// A job and the config that it runs, with all that was inferred.
struct ResolvedJob {
  Job job;
  ConfigNode config;
  std::optional<Preprocessing> preprocessing;
  Settings files;
  // The training data's CsvOptions, as JSON. A run that began without them never gets them, since
  // their absence is what keeps its rows in their old order.
  std::string saved_as;
};

// A config that `is_continued` comes from a stored run, and nothing is added to it but a length, or
// an optimizer in place of one that the user has removed.
absl::StatusOr<ResolvedJob> Resolve(ConfigNode config, const JobOptions& options,
                                    bool is_continued) {
  std::optional<ImportedModel> imported;
  WatchedFiles model_files(*options.files);
  if (!config["model"]["import"].is_null()) {
    SCULL_ASSIGN_OR_RETURN(imported, LoadImport(config["model"], model_files, options));
  }
  const InferenceModel* exported = options.evaluated_export;
  if (exported != nullptr) SCULL_RETURN_IF_ERROR(SpellOutEarlierNetwork(*exported, config));
  // An export with no score may have been trained on every row, so none count as held out.
  const bool may_hold_out = exported == nullptr || exported->info.score.has_value();
  const bool follows_recipe = !is_continued && may_hold_out && FollowsRecipe(config) &&
                              (!imported || imported->IsPretrained());
  const bool gives_length =
      !config["run"]["epochs"].is_null() || !config["run"]["max_steps"].is_null();
  const ImportedModel* import = imported ? &*imported : nullptr;
  SCULL_ASSIGN_OR_RETURN(const auto lora, ReadLora(config.Child("model"), import));
  const bool is_language = imported && TrainsLanguageModel(config, *imported);
  SCULL_ASSIGN_OR_RETURN(JobData data,
                         is_language ? ReadLanguageData(config, *imported, options, follows_recipe)
                                     : ReadData(config, import, options, follows_recipe));
  if (is_language) {
    SCULL_RETURN_IF_ERROR(InferLanguageTraining(config, data, *imported, lora, is_continued));
  } else {
    if (!is_continued || config["optimizer"].is_null())
      SCULL_RETURN_IF_ERROR(InferTraining(config, data, import, lora.has_value()));
    InferLength(config, data);
    if (follows_recipe) InferStopping(config, data, gives_length);
  }
  Job job{
      .notes = data.notes, .evaluation_notes = data.evaluation_notes, .warnings = data.warnings};
  InferPrecision(imported, config.Child("run"), job.notes);
  job.run = ReadRunConfig(config, options);
  SCULL_ASSIGN_OR_RETURN(job.run.warm_start, ReadWarmStart(config["run"]["warm_start"]));
  job.run.counts_tokens = is_language;
  AssignDatasets(data, job);

  // A bad value is refused later, with the optimizer.
  const int64_t accumulate = config["optimizer"]["accumulate"].AsInt().value_or(1);
  const int64_t steps = TotalSteps(job.run, *job.train, accumulate).value_or(0);
  ConfigContext context{TypedReader(options.catalogue, steps), options.metrics, model_files,
                        job.train->fields()};
  context.labelled = {job.train.get()};
  if (data.held_out != nullptr) context.labelled.push_back(data.held_out.get());
  context.imported = imported;
  context.lora = lora;
  context.train = job.train;
  context.writes_template = options.writes_template;
  if (data.preprocessing) AddPreprocessing(data, context);
  if (is_continued || (data.preprocessing && options.preprocessing)) context.checks_fit = false;
  if (is_language) {
    SCULL_ASSIGN_OR_RETURN(job.model, ReadLanguageModel(config, context));
    // A generator's memory is not among what a limit has been planned for.
    if (job.run.memory_limit_mb == 0) job.run.sample_answers = MakeAnswerSampler(data, context);
  } else {
    SCULL_ASSIGN_OR_RETURN(context.label, ReadLabel(config.Child("data").Child("label"), context));
    SCULL_ASSIGN_OR_RETURN(job.model, ReadModelFunction(config, context));
    job.run.description.reviewer = MakeReviewer(config, data, context.label);
  }
  if (lora) RecordLora(*lora, config["model"]["import"].text, context.info);
  SCULL_RETURN_IF_ERROR(CheckJob(config, job));
  job.notes.insert(job.notes.end(), context.notes.begin(), context.notes.end());
  job.run.model_info = context.info;
  job.run.fit_first = context.fit_first;
  // A head that starts at random is no candidate for the best model.
  const bool starts_trained = config["model"]["head"]["classes"].is_null() || context.fit_first;
  job.run.evaluates_first = imported && job.run.best.is_final && starts_trained;
  if (context.imported) job.import_report = context.imported->report();

  SCULL_ASSIGN_OR_RETURN(Settings files,
                         FileSettings(config, model_files.read_paths(), *options.files));
  // A column that has been added to the table would be a feature of a new job.
  if (!data.columns.empty()) files[kColumnNamesSetting] = ColumnNamesChecksum(data.columns);
  const bool has_saved_as = data.preprocessing && !options.continues_old_run;
  return ResolvedJob{std::move(job), std::move(config), data.preprocessing, std::move(files),
                     has_saved_as ? ToJson(data.saved_as) : ""};
}

// Fills in the job's RunDescription and its resolved text. `given` is the config as the user wrote
// it, and `unedited` is as in RecordOf.
absl::StatusOr<Job> Described(ResolvedJob resolved, const ConfigNode& given,
                              const StoredRun* unedited) {
  Job& job = resolved.job;
  RunDescription& description = job.run.description;
  description.record =
      RecordOf(given, resolved.config, resolved.preprocessing, resolved.files, unedited);
  if (!resolved.saved_as.empty()) description.record.emplace(kSavedAsKey, resolved.saved_as);
  SCULL_ASSIGN_OR_RETURN(description.settings, SettingsOfRecord(description.record));
  description.warnings = job.warnings;
  description.indirect = IndirectSettings(resolved.preprocessing.has_value());
  ConfigNode& run = resolved.config.Child("run");
  run.Child("model_dir").Set(".");  // So that the directory can be moved.
  run.Child("allow_changed_model").kind = ConfigNode::Kind::kNull;  // It was for this one change.
  description.resolved_config = ToYaml(resolved.config);
  job.resolved = Text(kResolvedConfigHeader, "\n", description.resolved_config);
  return std::move(job);
}

absl::StatusOr<Job> NewJob(const ConfigNode& config, const JobOptions& options) {
  SCULL_ASSIGN_OR_RETURN(const auto resolved, Resolve(config, options, /*is_continued=*/false));
  SCULL_ASSIGN_OR_RETURN(Job job, Described(resolved, config, nullptr));
  if (options.writes_template) job.resolved = ToTemplate(resolved.config, resolved.preprocessing);
  return job;
}

// The job as a continuation of the stored run; no value if it is about another model or other
// columns.
absl::StatusOr<std::optional<Job>> ContinuedJob(const ConfigNode& config, const StoredRun& stored,
                                                JobOptions options) {
  SCULL_ASSIGN_OR_RETURN(std::optional<ConfigNode> continued, Continued(stored, config));
  if (!continued) return std::nullopt;
  if (!options.preprocessing) options.preprocessing = stored.preprocessing;
  // All but the encoding is worked out as it was when the run began. An encoding may have been a
  // guess, which another release of the detector need not repeat.
  SCULL_ASSIGN_OR_RETURN(const CsvOptions saved_as, StoredCsvOptions(stored.record));
  if (!options.trained_csv) options.trained_csv = CsvOptions{.encoding = saved_as.encoding};
  options.continues_old_run = !stored.record.contains(kSavedAsKey);
  SCULL_ASSIGN_OR_RETURN(ResolvedJob resolved,
                         Resolve(*std::move(continued), options, /*is_continued=*/true));
  if (!stored.record.empty() && resolved.files != stored.files) return std::nullopt;
  resolved.job.notes.insert(
      resolved.job.notes.begin(),
      Text("what was inferred when the run in ", config["run"]["model_dir"].text, " began"));
  const bool is_edited = !EditsSince(stored, config).before.empty();
  return Described(std::move(resolved), config, is_edited ? nullptr : &stored);
}

// `config` with its label spelled as the stored run spelled it, if both spellings name one column.
ConfigNode WithLabelOfRun(ConfigNode config, const StoredRun& stored) {
  const ConfigNode& before = stored.resolved["data"]["label"];
  const ConfigNode& now = config["data"]["label"];
  if (!stored.preprocessing || !before.is_scalar() || !now.is_scalar()) return config;
  const auto is_like_label = [label = FoldedName(before.text)](const std::string& name) {
    return FoldedName(name) == label;
  };
  const Preprocessing& fitted = *stored.preprocessing;
  const bool is_ambiguous =
      std::ranges::any_of(fitted.features, is_like_label, &Column::name) ||
      std::ranges::any_of(fitted.left_out, is_like_label, &LeftOutColumn::name) ||
      std::ranges::any_of(fitted.kept, is_like_label);
  if (is_like_label(now.text) && !is_ambiguous)
    config.Child("data").Child("label").Set(before.text);
  return config;
}

// A new job with data.eval holds no rows out, but a run may be given data.eval at any time. So that
// an edited job is fitted to the same rows as the run, it keeps the share that the run inferred.
ConfigNode WithHeldOutShareOfRun(ConfigNode config, const StoredRun& stored) {
  const ConfigNode& share = stored.resolved["data"]["validation"];
  const bool was_inferred =
      !share.is_null() && !stored.explicit_settings.contains("data.validation");
  if (was_inferred && config["data"]["validation"].is_null() && !config["data"]["eval"].is_null() &&
      !config["run"]["allow_changed_model"].AsBool().value_or(false))
    config.Child("data").Child("validation").Set(share.text);
  return config;
}

// A job that does not continue the stored run is loaded as a new one. It may only be inspected,
// and if it is trained, the Estimator says what has changed.
absl::StatusOr<Job> JobBeside(const StoredRun& stored, const ConfigNode& given,
                              const JobOptions& options) {
  const ConfigNode config = WithLabelOfRun(given, stored);
  absl::StatusOr<std::optional<Job>> continued = ContinuedJob(config, stored, options);
  const absl::Status continuing = continued.status();
  std::optional<Job> same_run = std::move(continued).value_or(std::nullopt);
  absl::StatusOr<Job> job =
      same_run ? *std::move(same_run) : NewJob(WithHeldOutShareOfRun(config, stored), options);
  const Edits edits = EditsSince(stored, config);
  std::vector<std::string> changes = ChangedSettings(edits.before, edits.now);
  changes.insert(changes.end(), stored.other_changes.begin(), stored.other_changes.end());
  if (!continuing.ok() && continuing != job.status())
    changes.push_back(Text("model or data: ", continuing.message()));
  if (!job.ok() && !changes.empty()) {
    return absl::Status(job.status().code(),
                        Text(job.status().message(), "\nThe job also differs from the run in ",
                             config["run"]["model_dir"].text, ":", ListOfChanges(changes)));
  }
  SCULL_RETURN_IF_ERROR(job.status());
  // A migrated run's checkpoint holds no settings for the Estimator to compare. It does hold its
  // program's fingerprint, which is what tells whether a saved program has been edited.
  if (stored.record.empty() && stored.knows_settings &&
      (!changes.empty() || config["model"]["program"].is_null()))
    job->run.description.known_changes = std::move(changes);
  return job;
}

// The run in the model directory of `config`. No value if there is none, or if no job made it.
absl::StatusOr<std::optional<StoredRun>> FindStoredRun(const ConfigNode& config,
                                                       FileSystem& files) {
  const auto newest = NewestState(config["run"]["model_dir"].text, files);
  if (!newest) return std::nullopt;
  const auto& [path, state] = *newest;
  if (!HasIdentity(state)) return MigrateUnrecordedRun(config, state, files);
  std::map<std::string, std::string> record = RecordIn(state);
  if (!IsRecordOfJob(record)) return std::nullopt;
  absl::StatusOr<StoredRun> run = ParseRecord(std::move(record));
  SCULL_RETURN_IF_ERROR(WithContext(run.status(), path));
  return *std::move(run);
}

// Checks run.precision, or else fills in that of the run in the model directory, if there is one.
absl::Status SettlePrecision(const Team& team, FileSystem& files, ConfigNode& config) {
  const std::string device = config["run"]["device"].text;
  SCULL_ASSIGN_OR_RETURN(const std::optional<RunPrecision> stored,
                         PrecisionOfRun(team, config["run"]["model_dir"].text, device, files));
  ConfigNode& node = config.Child("run").Child("precision");
  if (!node.is_null()) {
    return WithContext(CheckPrecision({.device = device, .precision = *ParsePrecision(node.text)}),
                       node.Where());
  }
  if (stored) node.Set(ToString(*stored));
  return {};
}

// Only rank 0 need have the model directory and so `stored`. The others follow its job's record.
absl::StatusOr<Job> JobOfTeam(const Team& team, const std::optional<StoredRun>& stored,
                              const ConfigNode& config, const JobOptions& options) {
  absl::StatusOr<Job> job = stored ? JobBeside(*stored, config, options) : Job();
  SCULL_RETURN_IF_ERROR(team.Together(job.status()));
  std::vector<std::string> entries;
  for (const auto& [name, text] : job->run.description.record)
    entries.insert(entries.end(), {name, text});
  SCULL_RETURN_IF_ERROR(team.Share(entries));
  if (team.is_leader()) return job;
  std::map<std::string, std::string> record;
  for (size_t i = 0; i < entries.size(); i += 2) record[entries[i]] = entries[i + 1];
  SCULL_ASSIGN_OR_RETURN(const StoredRun shared, ParseRecord(std::move(record)));
  return JobBeside(shared, config, options);
}

}  // namespace

absl::StatusOr<Job> LoadJob(const std::string& path, const JobOptions& options) {
  SCULL_ASSIGN_OR_RETURN(ConfigNode config, ReadConfig(path, options.overrides, *options.files));
  const ConfigNode& device = config["run"]["device"];
  SCULL_RETURN_IF_ERROR(WithContext(CheckDeviceOpens(device.text), device.Where()));
  if (options.writes_template) return NewJob(config, options);
  const Team team(options.ranks);
  SCULL_RETURN_IF_ERROR(SettlePrecision(team, *options.files, config));
  std::optional<StoredRun> stored;
  SCULL_RETURN_IF_ERROR(team.OnLeader([&]() -> absl::Status {
    SCULL_ASSIGN_OR_RETURN(stored, FindStoredRun(config, *options.files));
    return {};
  }));
  SCULL_ASSIGN_OR_RETURN(const bool is_stored, team.Any(stored.has_value()));
  return is_stored ? JobOfTeam(team, stored, config, options) : NewJob(config, options);
}

absl::StatusOr<std::string> CheckRowsWereHeldOut(const Job& job) {
  if (!job.eval_is_held_out || job.run.allow_changed_model) return "";
  const auto newest = NewestState(job.run.model_dir, *job.run.files);
  if (!newest) return "";
  const CheckpointState& state = newest->second;
  SCULL_ASSIGN_OR_RETURN(const bool is_same_split, WasTrainedOn(state, *job.train));
  if (is_same_split) return "";
  // Of a run that held nothing out, a split can only be meant as a sample of its training rows.
  if (HasIdentity(state) && SettingIn(state, "data.validation").empty())
    return "the run held no rows out, so this evaluates rows that it trained on";
  return absl::FailedPreconditionError(
      Text("data.train or its split has changed since the run in ", job.run.model_dir,
           ", so the validation split may hold rows that it trained on; name the rows to "
           "evaluate in data.eval"));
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
