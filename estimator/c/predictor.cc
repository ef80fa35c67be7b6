// This file implements the scull_predictor and scull_import functions of scull.h, on a Predictor
// and an ImportedModel.
#include "scull/estimator/predictor.h"

#include <cmath>
#include <functional>

#include "scull/estimator/c/boundary.h"
#include "scull/estimator/c/memory_files.h"
#include "scull/estimator/settings/precision.h"
#include "scull/io/formats/imported_model.h"

struct ScullPredictor {
  scull::Predictor predictor;
  scull::ExecutorOptions options;
  std::vector<std::string> signatures;
};

struct ScullImport {
  scull::ImportedModel model;
};

namespace scull {
namespace {

// The size that the struct had in the first release, and so the least that a caller may give.
constexpr size_t kFirstPredictorOptionsSize =
    offsetof(ScullPredictorOptions, threads) + sizeof(int64_t);
constexpr size_t kFirstWarmOptionsSize = offsetof(ScullWarmOptions, most_seconds) + sizeof(double);

struct StoredModel {
  InferenceModel model;
  ImportReport import_report;  // Empty for an exported model.
};

absl::StatusOr<ImportedModel> ImportWithWeights(const std::string& path, FileSystem& files) {
  SCULL_ASSIGN_OR_RETURN(ImportedModel imported, ImportedModel::Load(path, {}, files));
  for (const ImportedWeight& weight : imported.report().weights) {
    if (!weight.type) {
      return InvalidArgument(path, " lacks the weight '", weight.name,
                             "'; join a net and its weights with `scull convert`");
    }
  }
  return imported;
}

absl::StatusOr<StoredModel> FitModel(const ImportedModel& imported, const TensorMap& example) {
  SCULL_ASSIGN_OR_RETURN(InferenceModel model, imported.ToInferenceModel(example));
  return StoredModel{std::move(model), imported.report()};
}

absl::StatusOr<StoredModel> ReadModel(const std::string& path) {
  const absl::StatusOr<FileInfo> file = FileSystem::Default().Stat(path);
  if (file.ok() && file->kind == FileKind::kDirectory && !IsHuggingFaceModel(path)) {
    SCULL_ASSIGN_OR_RETURN(InferenceModel model, LoadInferenceModel(path));
    return StoredModel{std::move(model)};
  }
  SCULL_ASSIGN_OR_RETURN(const auto imported, ImportWithWeights(path, FileSystem::Default()));
  return FitModel(imported, {});
}

Made<ScullPredictor> MakePredictor(const InferenceModel& model, const ExecutorOptions& options) {
  SCULL_ASSIGN_OR_RETURN(const Predictor predictor, Predictor::Create(model, {options}));
  return std::make_unique<ScullPredictor>(
      ScullPredictor{predictor, options, predictor.signatures()});
}

// The options are checked before `read` is called, which may take long.
Made<ScullPredictor> OpenPredictor(const ScullPredictorOptions* options,
                                   const std::function<absl::StatusOr<StoredModel>()>& read) {
  ScullPredictorOptions set{};
  SCULL_RETURN_IF_ERROR(ReadOptions(options, kFirstPredictorOptionsSize, &set, sizeof set));
  SCULL_ASSIGN_OR_RETURN(auto executor, ToExecutorOptions(set.device, set.threads, set.precision));
  SCULL_ASSIGN_OR_RETURN(const StoredModel stored, read());
  if (set.precision == nullptr)
    executor.precision = DefaultPrecision(stored.import_report, executor.device);
  return MakePredictor(stored.model, executor);
}

absl::StatusOr<Tensor> FindWeight(const TensorMap& weights, const std::string& name) {
  if (const auto found = weights.find(name); found != weights.end()) return found->second;
  return absl::NotFoundError(
      Text("the model has no weight '", name, "'", DidYouMean(name, NamesOf(weights))));
}

absl::StatusOr<std::vector<RawRow>> ReadRows(const char* const* columns, size_t column_count,
                                             const char* const* cells, size_t row_count) {
  if (column_count == 0 || row_count == 0)
    return InvalidArgument("there are ", row_count, " rows of ", column_count, " columns");
  SCULL_REQUIRE_POINTER(columns);
  SCULL_REQUIRE_POINTER(cells);
  std::vector<RawRow> rows(row_count);
  for (size_t column = 0; column < column_count; ++column) {
    const char* const name = columns[column];
    if (name == nullptr) return InvalidArgument("columns[", column, "] is NULL");
    for (size_t row = 0; row < row_count; ++row) {
      const size_t cell = row * column_count + column;
      if (cells[cell] == nullptr) return InvalidArgument("cells[", cell, "] is NULL");
      if (!rows[row].emplace(name, cells[cell]).second)
        return InvalidArgument("column '", name, "' is given twice");
    }
  }
  return rows;
}

}  // namespace
}  // namespace scull

using scull::Guard;
using scull::InvalidArgument;
using scull::ListValues;
using scull::Made;
using scull::OrEmpty;

ScullStatus scull_predictor_load(const char* path, const ScullPredictorOptions* options,
                                 ScullPredictor** predictor) {
  return Guard(__func__, predictor, [&]() -> Made<ScullPredictor> {
    SCULL_REQUIRE_POINTER(path);
    return scull::OpenPredictor(options, [&] { return scull::ReadModel(path); });
  });
}

void scull_predictor_free(ScullPredictor* predictor) { delete predictor; }

const char* scull_predictor_signature(const ScullPredictor* predictor, size_t index) {
  return predictor == nullptr ? nullptr : scull::TextAt(predictor->signatures, index);
}

const char* scull_predictor_class_name(const ScullPredictor* predictor, size_t index) {
  if (predictor == nullptr) return nullptr;
  return scull::TextAt(predictor->predictor.model().info.class_names, index);
}

ScullStatus scull_predictor_inputs(const ScullPredictor* predictor, const char* signature,
                                   ScullTensors** inputs) {
  return Guard(__func__, inputs, [&]() -> Made<ScullTensors> {
    SCULL_REQUIRE_POINTER(predictor);
    SCULL_ASSIGN_OR_RETURN(const auto types, predictor->predictor.Types(OrEmpty(signature)));
    return scull::ListTypes(types.inputs);
  });
}

ScullStatus scull_predictor_outputs(const ScullPredictor* predictor, const char* signature,
                                    ScullTensors** outputs) {
  return Guard(__func__, outputs, [&]() -> Made<ScullTensors> {
    SCULL_REQUIRE_POINTER(predictor);
    SCULL_ASSIGN_OR_RETURN(const auto types, predictor->predictor.Types(OrEmpty(signature)));
    return scull::ListTypes(types.outputs);
  });
}

ScullStatus scull_predictor_run(const ScullPredictor* predictor, const char* signature,
                                const ScullTensor* inputs, size_t count, ScullTensors** outputs) {
  return Guard(__func__, outputs, [&]() -> Made<ScullTensors> {
    SCULL_REQUIRE_POINTER(predictor);
    SCULL_ASSIGN_OR_RETURN(const auto borrowed, scull::BorrowTensors(inputs, count, "inputs"));
    return ListValues(predictor->predictor.Predict(borrowed, OrEmpty(signature)));
  });
}

ScullStatus scull_predictor_run_rows(const ScullPredictor* predictor, const char* signature,
                                     const char* const* columns, size_t column_count,
                                     const char* const* cells, size_t row_count,
                                     ScullTensors** outputs) {
  return Guard(__func__, outputs, [&]() -> Made<ScullTensors> {
    SCULL_REQUIRE_POINTER(predictor);
    SCULL_ASSIGN_OR_RETURN(const auto rows,
                           scull::ReadRows(columns, column_count, cells, row_count));
    return ListValues(predictor->predictor.PredictRows(rows, OrEmpty(signature)));
  });
}

ScullStatus scull_predictor_run_images(const ScullPredictor* predictor, const char* signature,
                                       const void* const* images, const size_t* sizes, size_t count,
                                       ScullTensors** outputs) {
  return Guard(__func__, outputs, [&]() -> Made<ScullTensors> {
    SCULL_REQUIRE_POINTER(predictor);
    if (count == 0) return InvalidArgument("there are no images");
    SCULL_REQUIRE_POINTER(images);
    SCULL_REQUIRE_POINTER(sizes);
    std::vector<std::string> files;
    for (size_t i = 0; i < count; ++i) {
      if (images[i] == nullptr) return InvalidArgument("images[", i, "] is NULL");
      files.emplace_back(static_cast<const char*>(images[i]), sizes[i]);
    }
    return ListValues(predictor->predictor.PredictImages(std::move(files), OrEmpty(signature)));
  });
}

ScullStatus scull_predictor_get_weights(const ScullPredictor* predictor, const char* name,
                                        ScullTensors** weights) {
  return Guard(__func__, weights, [&]() -> Made<ScullTensors> {
    SCULL_REQUIRE_POINTER(predictor);
    const scull::TensorMap& all = predictor->predictor.model().weights;
    if (name == nullptr) return ListValues(all);
    SCULL_ASSIGN_OR_RETURN(const auto weight, scull::FindWeight(all, name));
    return ListValues(scull::TensorMap{{name, weight}});
  });
}

ScullStatus scull_predictor_with_weights(const ScullPredictor* predictor,
                                         const ScullTensor* weights, size_t count,
                                         ScullPredictor** changed) {
  return Guard(__func__, changed, [&]() -> Made<ScullPredictor> {
    SCULL_REQUIRE_POINTER(predictor);
    SCULL_ASSIGN_OR_RETURN(const auto borrowed, scull::BorrowTensors(weights, count, "weights"));
    scull::InferenceModel model = predictor->predictor.model();
    for (const auto& [name, weight] : borrowed) {
      SCULL_RETURN_IF_ERROR(scull::FindWeight(model.weights, name).status());
      model.weights[name] = weight;
    }
    return scull::MakePredictor(model, predictor->options);
  });
}

ScullStatus scull_predictor_warm(const ScullPredictor* predictor, const char* signature,
                                 const ScullWarmOptions* options) {
  return Guard(__func__, [&]() -> absl::Status {
    SCULL_REQUIRE_POINTER(predictor);
    ScullWarmOptions set{};
    SCULL_RETURN_IF_ERROR(
        scull::ReadOptions(options, scull::kFirstWarmOptionsSize, &set, sizeof set));
    if (set.most_rows < 0 || set.longest < 0 || std::isnan(set.most_seconds) ||
        set.most_seconds < 0)
      return InvalidArgument("most_rows, longest and most_seconds must be positive");
    scull::WarmOptions limits;
    if (set.most_rows != 0) limits.most_rows = set.most_rows;
    if (set.longest != 0) limits.longest = set.longest;
    if (set.most_seconds != 0) limits.most_seconds = set.most_seconds;
    return predictor->predictor.Warm(limits, OrEmpty(signature));
  });
}

ScullStatus scull_import_load(const char* path, ScullImport** imported) {
  return Guard(__func__, imported, [&]() -> Made<ScullImport> {
    SCULL_REQUIRE_POINTER(path);
    SCULL_ASSIGN_OR_RETURN(const auto model,
                           scull::ImportWithWeights(path, scull::FileSystem::Default()));
    return std::make_unique<ScullImport>(ScullImport{model});
  });
}

ScullStatus scull_import_parse(const void* bytes, size_t size, ScullImport** imported) {
  return Guard(__func__, imported, [&]() -> Made<ScullImport> {
    SCULL_REQUIRE_POINTER(bytes);
    const std::string name = "ONNX model";  // Errors start with it.
    scull::MemoryFiles files(/*disk=*/nullptr);
    SCULL_RETURN_IF_ERROR(scull::WriteFileAtomically(
        name, std::string_view(static_cast<const char*>(bytes), size), files));
    SCULL_ASSIGN_OR_RETURN(const auto model, scull::ImportWithWeights(name, files));
    return std::make_unique<ScullImport>(ScullImport{model});
  });
}

void scull_import_free(ScullImport* imported) { delete imported; }

ScullStatus scull_import_fit(const ScullImport* imported, const ScullTensor* example, size_t count,
                             const ScullPredictorOptions* options, ScullPredictor** predictor) {
  return Guard(__func__, predictor, [&]() -> Made<ScullPredictor> {
    SCULL_REQUIRE_POINTER(imported);
    SCULL_ASSIGN_OR_RETURN(const auto borrowed, scull::BorrowTensors(example, count, "example"));
    return scull::OpenPredictor(options,
                                [&] { return scull::FitModel(imported->model, borrowed); });
  });
}
