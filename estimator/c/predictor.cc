// This file implements the scull_predictor functions of scull.h on a Predictor.
#include "scull/estimator/predictor.h"

#include "scull/estimator/c/boundary.h"
#include "scull/estimator/settings/precision.h"
#include "scull/io/formats/imported_model.h"

struct ScullPredictor {
  scull::Predictor predictor;
  scull::ExecutorOptions options;
  std::vector<std::string> signatures;
};

namespace scull {
namespace {

// The size that the struct had in the first release, and so the least that a caller may give.
constexpr size_t kFirstOptionsSize = offsetof(ScullPredictorOptions, threads) + sizeof(int64_t);

struct StoredModel {
  InferenceModel model;
  ImportReport import_report;  // Empty for an exported model.
};

absl::StatusOr<StoredModel> ReadModel(const std::string& path) {
  const absl::StatusOr<FileInfo> file = FileSystem::Default().Stat(path);
  if (file.ok() && file->kind == FileKind::kDirectory && !IsHuggingFaceModel(path)) {
    SCULL_ASSIGN_OR_RETURN(InferenceModel model, LoadInferenceModel(path));
    return StoredModel{std::move(model)};
  }
  SCULL_ASSIGN_OR_RETURN(const ImportedModel imported, ImportedModel::Load(path));
  for (const ImportedWeight& weight : imported.report().weights) {
    if (!weight.type) {
      return InvalidArgument(path, " lacks the weight '", weight.name,
                             "'; join a net and its weights with `scull convert`");
    }
  }
  SCULL_ASSIGN_OR_RETURN(InferenceModel model, imported.ToInferenceModel());
  return StoredModel{std::move(model), imported.report()};
}

Made<ScullPredictor> MakePredictor(const InferenceModel& model, const ExecutorOptions& options) {
  SCULL_ASSIGN_OR_RETURN(const Predictor predictor, Predictor::Create(model, {options}));
  return std::make_unique<ScullPredictor>(
      ScullPredictor{predictor, options, predictor.signatures()});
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
    ScullPredictorOptions set{};
    SCULL_RETURN_IF_ERROR(scull::ReadOptions(options, scull::kFirstOptionsSize, &set, sizeof set));
    SCULL_ASSIGN_OR_RETURN(auto executor,
                           scull::ToExecutorOptions(set.device, set.threads, set.precision));
    SCULL_ASSIGN_OR_RETURN(const auto stored, scull::ReadModel(path));
    if (set.precision == nullptr)
      executor.precision = scull::DefaultPrecision(stored.import_report, executor.device);
    return scull::MakePredictor(stored.model, executor);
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
