#include "scull/tools/support/loading.h"

#include <algorithm>
#include <iostream>

#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "scull/estimator/settings/precision.h"
#include "scull/executor/devices.h"
#include "scull/io/checkpoint.h"
#include "scull/io/formats/imported_model.h"
#include "scull/io/tensor_file.h"
#include "scull/tools/support/download_display.h"
#include "scull/tools/support/scaling_report.h"

DEFINE_bool(allow_changed_columns, false,
            "Only warn of a column that is all empty, or has no value that training saw.");
DEFINE_string(ignore_settings, "",
              "Keys of a Hugging Face model's files to ignore, separated by commas.");
DEFINE_int32(weight_bits, 0, "Hold the linear layers' weights in blocks of 8 or 4 bits.");
DEFINE_validator(weight_bits,
                 [](const char*, int32_t bits) { return bits == 0 || bits == 8 || bits == 4; });

namespace scull {
namespace {

// The options, with the precision that suits the imported file unless a flag names one.
PredictorOptions ForImport(PredictorOptions options, const ImportedModel& imported) {
  if (!IsGiven("precision"))
    options.executor.precision = DefaultPrecision(imported.report(), options.executor.device);
  return options;
}

// The tensors of each file. One that is given as NAME=FILE gives a tensor of that name.
absl::StatusOr<std::vector<TensorMap>> ReadEach(const std::vector<NamedFile>& files) {
  std::vector<TensorMap> contents;
  for (const NamedFile& file : files) {
    TensorMap& tensors = contents.emplace_back();
    if (file.name.empty()) {
      SCULL_ASSIGN_OR_RETURN(tensors, ReadTensors(file.path));
    } else {
      SCULL_ASSIGN_OR_RETURN(tensors[file.name], ReadTensor(file.path, file.name));
    }
  }
  return contents;
}

// A 16-bit float is widened unless the model takes it as it is.
absl::StatusOr<Tensor> AsInput(const Tensor& tensor, const Type& wanted) {
  return tensor.dtype() == wanted.dtype ? tensor : WidenHalves(tensor);
}

absl::StatusOr<TensorMap> ChooseInputs(const std::vector<NamedFile>& files,
                                       const std::vector<TensorMap>& contents,
                                       const SignatureTypes& signature) {
  if (files.empty() && !signature.inputs.empty())
    return UsageError("the model needs --inputs=FILE");
  const std::vector<std::string> needed = NamesOf(signature.inputs);
  std::vector<std::string> found;
  TensorMap inputs;
  for (size_t i = 0; i < files.size(); ++i) {
    const NamedFile& file = files[i];
    const TensorMap& tensors = contents[i];
    if (!file.name.empty() && !signature.inputs.contains(file.name))
      return UsageError("the model has no input '", file.name, "'", DidYouMean(file.name, needed));
    if (files.size() == 1 && tensors.size() == 1 && needed.size() == 1) {
      inputs[needed[0]] = tensors.begin()->second;
      break;
    }
    for (const auto& [name, tensor] : tensors) {
      found.push_back(name);
      if (signature.inputs.contains(name) && !inputs.emplace(name, tensor).second) {
        return UsageError(file.path, ": the input '", name, "' is given twice");
      }
    }
  }
  for (const auto& [name, type] : signature.inputs) {
    if (!inputs.contains(name)) {
      return InvalidArgument("no tensor is given for the input '", name, "', ", type,
                             DidYouMean(name, found));
    }
    SCULL_ASSIGN_OR_RETURN(inputs[name], AsInput(inputs[name], type));
  }
  return inputs;
}

constexpr char kInputWarning[] = "warning: the model gets ";

// Whether the note is one of CellSurvey::NoteLostCells, which reports a doubt and not a choice.
bool IsAboutLostCells(std::string_view note) {
  return note.starts_with("no value of ") || note.starts_with("missing or unseen values ");
}

}  // namespace

absl::StatusOr<PredictorOptions> PredictorOptionsOfFlags() {
  SCULL_RETURN_IF_ERROR(AsUsageError(CheckDeviceOpens(FLAGS_device)));
  const absl::StatusOr<RunPrecision> precision =
      IsGiven("precision") ? ParsePrecision(FLAGS_precision) : RunPrecision::kFloat32;
  SCULL_RETURN_IF_ERROR(AsUsageError(precision.status()));
  ExecutorOptions executor{
      .threads = FLAGS_threads, .device = FLAGS_device, .precision = *precision};
  SCULL_RETURN_IF_ERROR(AsUsageError(CheckPrecision(executor)));
  executor.predicted_workers = PredictedWorkers(FLAGS_threads);
  return PredictorOptions{
      .executor = executor,
      .allow_changed_columns = FLAGS_allow_changed_columns,
      .on_note = [](const std::string& note) { Log(Text(kInputWarning, note)); },
      .exact_shapes = true};
}

absl::StatusOr<std::shared_ptr<Communicator>> JoinRanks() {
  SCULL_ASSIGN_OR_RETURN(std::shared_ptr<Communicator> ranks, Communicator::World());
  SetQuiet(ranks->rank() > 0);
  return ranks;
}

absl::StatusOr<Job> OpenJob(const Arguments& arguments, JobOptions options, JobNotes shown) {
  std::ranges::copy(arguments.assignments, std::back_inserter(options.overrides));
  if (IsGiven("threads")) options.overrides.push_back(Text("run.threads=", FLAGS_threads));
  if (IsGiven("device")) options.overrides.push_back(Text("run.device=", FLAGS_device));
  if (IsGiven("precision")) options.overrides.push_back(Text("run.precision=", FLAGS_precision));
  options.on_download = DownloadDisplay();
  absl::StatusOr<Job> job = LoadJob(arguments.path, options);
  if (!job.ok()) return absl::IsDataLoss(job.status()) ? job.status() : AsUsageError(job.status());
  if (shown != JobNotes::kNone) {
    for (const std::string& note : shown == JobNotes::kAll ? job->notes : job->evaluation_notes)
      Log(Text(IsAboutLostCells(note) ? kInputWarning : "using ", note));
  }
  for (const std::string& warning : job->warnings) Log(Text("warning: ", warning));
  if (shown == JobNotes::kAll && job->import_report) {
    for (const std::string& line : Summary(*job->import_report)) Log(Text("import: ", line));
  }
  return job;
}

std::string ChosenExport(const std::string& path) {
  for (const char* name : {kBestExportFolder, kFinalExportFolder}) {
    std::string folder = JoinPath(path, name);
    if (!Exists(folder)) continue;
    Log(Text("using ", folder));
    return folder;
  }
  return path;
}

bool NeedsImport(const std::string& path) { return IsFile(path) || IsHuggingFaceModel(path); }

bool IsForeignModel(const std::string& path) {
  if (IsHuggingFaceModel(path)) return true;
  const std::string extension = ExtensionOf(path);
  if (extension == ".onnx" || extension == ".prototxt" || extension == ".caffemodel") return true;
  if (extension != ".pb" && extension != ".pbtxt" && extension != ".txt") return false;
  return HoldsCaffeNet(path);
}

bool NamesConfig(const std::string& path) {
  const std::string extension = ExtensionOf(path);
  return extension == ".yaml" || extension == ".yml" || extension == ".json";
}

bool NamesModel(const std::string& path) {
  const auto info = FileSystem::Default().Stat(path);
  return IsGiven("inputs") || IsForeignModel(path) ||
         (info.ok() && info->kind == FileKind::kDirectory);
}

absl::StatusOr<ImportedModel> OpenImport(const std::string& path, ModelUse use,
                                         std::vector<std::string> fed) {
  if (!ReadCheckpointState(path).value_or(std::map<std::string, std::string>()).empty()) {
    return UsageError(path, " is a checkpoint, which holds no program; name an export, such as ",
                      kFinalExportFolder, " in its model directory");
  }
  const bool is_kept_as_stored = use == ModelUse::kWeights && IsHuggingFaceModel(path);
  return ImportedModel::Load(
      path, {.weights = FLAGS_weights,
             .freeze = std::vector<std::string>(is_kept_as_stored ? 1 : 0, "*"),
             .fed = std::move(fed),
             .allow_untrained = use == ModelUse::kStructure,
             .ignored_settings = absl::StrSplit(FLAGS_ignore_settings, ',', absl::SkipEmpty()),
             .keeps_stored_types = is_kept_as_stored,
             .on_download = DownloadDisplay()});
}

absl::StatusOr<InferenceModel> OpenModel(const std::string& path, ModelUse use) {
  if (NeedsImport(path)) {
    SCULL_ASSIGN_OR_RETURN(const ImportedModel imported, OpenImport(path, use));
    return imported.ToInferenceModel();
  }
  if (!FLAGS_weights.empty())
    return UsageError("--weights is for a Caffe or Caffe2 net, not an exported model");
  if (const std::string last = JoinPath(ParentPath(path), BaseName(kFinalExportFolder));
      BaseName(path) == BaseName(kBestExportFolder) && !Exists(path) && Exists(last)) {
    return absl::NotFoundError(
        Text("there is no ", path, ", which needs export.best in its config; there is ", last));
  }
  absl::StatusOr<InferenceModel> model = LoadInferenceModel(ChosenExport(path));
  if (model.ok() || !absl::StrContains(model.status().message(), "no such op is registered"))
    return model;
  return WithContext(model.status(),
                     "the model has an op of its own, or of a newer release; from the program that "
                     "registers it, write the model with ExportOnnx");
}

bool IsStandardInput(const std::vector<NamedFile>& files) {
  return files.size() == 1 && files[0].name.empty() && files[0].path == "-";
}

absl::StatusOr<RawData> OpenRawData(const std::vector<NamedFile>& files, const ModelInfo& model,
                                    const Preprocessing* preprocessing,
                                    const std::vector<std::string>& assignments) {
  const absl::StatusOr<CsvOptions> csv = ParseCsvOptions(assignments);
  SCULL_RETURN_IF_ERROR(AsUsageError(csv.status()));
  if (const auto reason = model.metadata.find(kNoRawDataKey); reason != model.metadata.end())
    return InvalidArgument(reason->second);
  if (preprocessing == nullptr || (preprocessing->features.empty() && !preprocessing->forecast)) {
    return InvalidArgument(
        files[0].path, " holds no tensors, and the model was not trained on a table or on images");
  }
  std::vector<std::string> paths;
  for (const NamedFile& file : files) paths.push_back(file.path);
  RawDataOptions options{.csv = *csv};
  if (preprocessing->forecast) {
    options.known_column = preprocessing->labels[0].name;
  } else {
    options.known_column = preprocessing->features[0].name;
    options.optional_columns = NamesOf(preprocessing->labels);
  }
  SCULL_ASSIGN_OR_RETURN(options.trained, StoredCsvOptions(model.metadata));
  SCULL_ASSIGN_OR_RETURN(const RawData data,
                         IsStandardInput(files)
                             ? RawData::FromStream(std::cin, "standard input", options)
                             : RawData::Open(paths, options));
  for (const std::string& note : data.notes()) Log(Text("using ", note));
  return data;
}

std::vector<std::string> TakeTextColumns(std::vector<std::string>& assignments) {
  std::vector<std::string> columns;
  std::erase_if(assignments, [&](absl::string_view assignment) {
    absl::ConsumePrefix(&assignment, "data.");
    if (!absl::ConsumePrefix(&assignment, "text.column=")) return false;
    if (absl::ConsumePrefix(&assignment, "[")) absl::ConsumeSuffix(&assignment, "]");
    columns = absl::StrSplit(assignment, ',');
    return true;
  });
  return columns;
}

absl::Status SetTextColumns(const std::vector<std::string>& columns, ModelInfo& model) {
  if (columns.empty() || model.metadata.contains(kNoRawDataKey)) return {};
  SCULL_ASSIGN_OR_RETURN(const std::optional<Preprocessing> stored, StoredPreprocessing(model));
  Preprocessing preprocessing = stored.value_or(Preprocessing());
  const auto text =
      std::ranges::find(preprocessing.features, ColumnType::kWordPieces, &Column::type);
  if (text == preprocessing.features.end())
    return UsageError("text.column is for a model that reads text with a tokeniser");
  const bool takes_pairs = text->text_layout == kOneSequence;
  const size_t fewest = takes_pairs ? 1 + text->partners.size() : 1;
  if (columns.size() < fewest || columns.size() > (takes_pairs ? 2 : 1)) {
    return UsageError("text.column names ", columns.size(), " columns, but the model reads ",
                      fewest == 2   ? "a pair of texts"
                      : takes_pairs ? "one text or a pair"
                                    : "one text");
  }
  text->name = columns[0];
  text->partners.assign(columns.begin() + 1, columns.end());
  text->text_layout = text->text_layout == kTextsApart ? kOneSequence : text->text_layout;
  model.metadata[kPreprocessingKey] = ToJson(preprocessing);
  return {};
}

absl::StatusOr<ModelAndInputs> OpenPredictor(const std::string& path,
                                             const std::vector<std::string>& text_columns) {
  SCULL_ASSIGN_OR_RETURN(PredictorOptions options, PredictorOptionsOfFlags());
  InferenceModel model;
  if (NeedsImport(path)) {
    SCULL_ASSIGN_OR_RETURN(const ImportedModel imported, OpenImport(path, ModelUse::kResults));
    options = ForImport(std::move(options), imported);
    SCULL_ASSIGN_OR_RETURN(model, imported.ToInferenceModel());
  } else {
    SCULL_ASSIGN_OR_RETURN(model, OpenModel(path));
  }
  SCULL_RETURN_IF_ERROR(SetTextColumns(text_columns, model.info));
  SCULL_ASSIGN_OR_RETURN(const Predictor predictor, Predictor::Create(model, options));
  return ModelAndInputs{predictor, options.executor.precision};
}

void LogPrecision(const ModelAndInputs& opened) {
  if (opened.precision == RunPrecision::kFloat32) return;
  Log(Text("computing in ", opened.precision,
           IsGiven("precision") ? "" : ", in which the model's weights are stored"));
}

absl::StatusOr<ModelAndInputs> OpenWithInputs(const std::string& path,
                                              const std::vector<NamedFile>& files, ModelUse use,
                                              const std::string& signature, Feeding feeding) {
  SCULL_ASSIGN_OR_RETURN(PredictorOptions options, PredictorOptionsOfFlags());
  if (!NeedsImport(path)) {
    SCULL_ASSIGN_OR_RETURN(ModelAndInputs opened, OpenPredictor(path));
    SCULL_ASSIGN_OR_RETURN(const SignatureTypes types, opened.predictor.Types(signature));
    SCULL_ASSIGN_OR_RETURN(const std::vector<TensorMap> contents, ReadEach(files));
    SCULL_ASSIGN_OR_RETURN(opened.inputs, ChooseInputs(files, contents, types));
    return opened;
  }
  SCULL_ASSIGN_OR_RETURN(const std::vector<TensorMap> contents, ReadEach(files));
  std::vector<std::string> given;
  for (const TensorMap& tensors : contents) {
    for (const auto& [name, tensor] : tensors) given.push_back(name);
  }
  SCULL_ASSIGN_OR_RETURN(const ImportedModel imported, OpenImport(path, use, given));
  SCULL_ASSIGN_OR_RETURN(const std::vector<std::string> names,
                         imported.InputsFor(imported.outputs()));
  SignatureTypes types;
  for (const std::string& name : names) {
    if (!imported.IsOptional(name) || std::ranges::count(given, name) > 0)
      types.inputs[name] = imported.InputType(name).value_or(Type());
  }
  SCULL_ASSIGN_OR_RETURN(TensorMap inputs, ChooseInputs(files, contents, types));
  TensorMap example = inputs;
  for (auto& [name, tensor] : example) {
    if (feeding == Feeding::kByRows) tensor = tensor.Rows(0, 0).value_or(tensor);
  }
  SCULL_ASSIGN_OR_RETURN(const InferenceModel model, imported.ToInferenceModel(example));
  options = ForImport(std::move(options), imported);
  SCULL_ASSIGN_OR_RETURN(const Predictor predictor, Predictor::Create(model, options));
  return ModelAndInputs{predictor, options.executor.precision, std::move(inputs)};
}

absl::StatusOr<std::vector<TensorMap>> FirstBatches(const Job& job, int count) {
  SCULL_ASSIGN_OR_RETURN(const auto iterator,
                         job.train->Open({.batch_size = job.run.batch_size,
                                          .shuffle = job.run.shuffle,
                                          .seed = static_cast<uint64_t>(job.run.seed),
                                          .epochs = std::nullopt}));
  std::vector<TensorMap> batches;
  while (std::ssize(batches) < count) {
    SCULL_ASSIGN_OR_RETURN(std::optional<Batch> batch, iterator->Next());
    if (!batch) return InvalidArgument("the training data has no rows");
    batches.push_back(std::move(batch->tensors));
  }
  return batches;
}

}  // namespace scull
