#include "scull/estimator/serving/models/version.h"

#include <chrono>
#include <ctime>

#include "scull/estimator/settings/precision.h"

namespace scull::serving {
namespace {

// The time that a plan takes, from its work and its number of kernels. These rates are about those
// of one core on small tensors, and only choose the thread on which a request runs.
constexpr double kFlopsPerSecond = 4e10, kSecondsPerKernel = 2e-7;
// Handing a request to other threads and back takes about a tenth of this.
constexpr double kQuickSeconds = 5e-4;

// It is 0 if an input has a free size other than its rows, since the work then depends on that.
absl::StatusOr<int64_t> QuickRows(const Predictor& predictor) {
  double flops = 0, kernels = 0;
  for (const std::string& signature : predictor.signatures()) {
    SCULL_ASSIGN_OR_RETURN(const SignatureTypes types, predictor.Types(signature));
    TensorMap row;
    for (const auto& [name, type] : types.inputs) {
      Ints dims;
      for (const Dim& size : type.shape) {
        if (!size.is_constant() && !dims.empty()) return 0;
        dims.push_back(size.is_constant() ? size.value() : 1);
      }
      SCULL_ASSIGN_OR_RETURN(row[name], Tensor::Allocate(type.dtype, dims));
    }
    SCULL_ASSIGN_OR_RETURN(const PlanSummary plan, predictor.Compile(row, signature));
    double all = 0;
    for (const StepSummary& step : plan.steps) {
      if (step.device != "cpu") return 0;
      all += step.flops;
    }
    flops = std::max(flops, all);
    kernels = std::max(kernels, static_cast<double>(plan.steps.size()));
  }
  const double rows = (kQuickSeconds - kernels * kSecondsPerKernel) * kFlopsPerSecond / (flops + 1);
  return static_cast<int64_t>(std::clamp(rows, 0.0, double{kRowsInQuickBatch}));
}

class Loader {
 public:
  Loader(const ServerOptions& options, Counters& counters, const std::function<bool()>& should_stop)
      : options_(options), counters_(counters), should_stop_(should_stop) {}

  absl::StatusOr<Version> Load(const std::string& path) const {
    const absl::StatusOr<FileInfo> info = FileSystem::Default().Stat(path);
    if (IsHuggingFaceModel(path) || (info.ok() && info->kind == FileKind::kFile))
      return Import(path);
    SCULL_ASSIGN_OR_RETURN(InferenceModel model, LoadInferenceModel(path, options_.predictor.ops));
    const std::optional<int64_t> step = model.info.step;
    const bool generates =
        model.info.metadata[Text(kFolderKeys, "task")] == ToString(scull::Task::kGeneration);
    if (generates) model = {};  // It is read again in another form.
    SCULL_ASSIGN_OR_RETURN(
        Version version, generates ? ForText(path) : ForPredictions(model, RunPrecision::kFloat32));
    version.step = step;
    return version;
  }

 private:
  absl::StatusOr<Version> Import(const std::string& path) const {
    ImportOptions options = options_.import;
    options.weight_bits = 0;
    // Read in this form, a language model is found out without widening its weights.
    if (IsHuggingFaceModel(path)) {
      absl::StatusOr<ImportedModel> language = LoadLanguageModel(path, options_.import);
      if (language.ok()) return ForText(*language);
    }
    SCULL_ASSIGN_OR_RETURN(const ImportedModel imported, ImportedModel::Load(path, options));
    if (imported.folder() != nullptr && imported.folder()->generates) return ForText(path);
    SCULL_ASSIGN_OR_RETURN(const InferenceModel model, imported.ToInferenceModel());
    return ForPredictions(model,
                          DefaultPrecision(imported.report(), options_.predictor.executor.device));
  }

  absl::StatusOr<Version> ForPredictions(const InferenceModel& model, RunPrecision usual) const {
    PredictorOptions options = options_.predictor;
    options.executor.precision = options_.precision.value_or(usual);
    Version version;
    SCULL_ASSIGN_OR_RETURN(const Predictor predictor, Predictor::Create(model, options));
    version.predictor = predictor;
    version.table.emplace(predictor);
    if (const Preprocessing* preprocessing = predictor.preprocessing())
      version.reads_images =
          std::ranges::count(preprocessing->features, ColumnType::kImage, &Column::type) > 0;
    // A small file can hold a large image. A model that refuses a single row is just not quick.
    if (!version.reads_images) version.quick_rows = QuickRows(predictor).value_or(0);

    std::vector<std::string> signatures = {predictor.SignatureForRawData()};
    if (!signatures[0].empty()) signatures.emplace_back();
    std::erase_if(signatures, [&](const std::string& name) { return !predictor.Types(name).ok(); });
    for (const std::string& signature : signatures) {
      SCULL_RETURN_IF_ERROR(predictor.Warm(
          {.most_rows = version.quick_rows > 0 ? kRowsInQuickBatch : kRowsInBatch,
           .most_seconds = options_.warm_seconds / static_cast<double>(signatures.size()),
           .should_stop = should_stop_},
          signature));
    }
    return version;
  }

  absl::StatusOr<Version> ForText(const std::string& path) const {
    SCULL_ASSIGN_OR_RETURN(const ImportedModel model, LoadLanguageModel(path, options_.import));
    return ForText(model);
  }

  absl::StatusOr<Version> ForText(const ImportedModel& model) const {
    GeneratorOptions options{.executor = options_.predictor.executor,
                             .most_sequences = options_.batches ? options_.sequences : 1};
    options.executor.precision =
        options_.precision.value_or(DefaultPrecision(model.report(), options.executor.device));
    SCULL_ASSIGN_OR_RETURN(Generator generator, Generator::Create(model, options));
    const auto end =
        std::chrono::steady_clock::now() + std::chrono::duration<double>(options_.warm_seconds);
    SCULL_RETURN_IF_ERROR(WarmGenerator(generator, options.most_sequences, [&] {
      return should_stop_() || std::chrono::steady_clock::now() >= end;
    }));
    return Version{.writer = std::make_unique<Writer>(std::move(generator), options.most_sequences,
                                                      counters_)};
  }

  const ServerOptions& options_;
  Counters& counters_;
  const std::function<bool()>& should_stop_;
};

}  // namespace

absl::StatusOr<Version> LoadVersion(const std::string& path, const ServerOptions& options,
                                    Counters& counters, const std::function<bool()>& should_stop) {
  SCULL_ASSIGN_OR_RETURN(Version version, Loader(options, counters, should_stop).Load(path));
  version.loaded_at = std::time(nullptr);
  return version;
}

}  // namespace scull::serving
