#include "scull/tools/support/calibration.h"

#include <algorithm>

#include "scull/estimator/step/feeds.h"
#include "scull/io/formats/task_head.h"
#include "scull/io/in_memory_dataset.h"
#include "scull/tools/support/model_output.h"

namespace scull {
namespace {

// Every layer's input for a whole batch is in memory at once.
constexpr int64_t kBatchRows = 16;

// Takes `rows` rows in a shuffled order, since files are often sorted by class.
absl::StatusOr<std::vector<TensorMap>> Draw(const Dataset& data, int64_t rows, int64_t batch_rows) {
  SCULL_ASSIGN_OR_RETURN(const auto iterator,
                         data.Open({.batch_size = batch_rows, .shuffle = true}));
  std::vector<TensorMap> batches;
  while (rows > 0) {
    SCULL_ASSIGN_OR_RETURN(std::optional<Batch> batch, iterator->Next());
    if (!batch) break;
    for (auto& [name, tensor] : batch->tensors) {
      SCULL_ASSIGN_OR_RETURN(tensor, tensor.Rows(0, std::min(rows, batch->size())));
    }
    rows -= batch->size();
    batches.push_back(std::move(batch->tensors));
  }
  if (batches.empty()) return InvalidArgument("the calibration data has no rows");
  return batches;
}

// A model whose batch is fixed takes that many rows at a time.
int64_t BatchRowsOf(const InferenceModel& model) {
  const std::vector<VarDesc> inputs = model.program.VarsOfKind(VarKind::kInput);
  const auto is_fixed = [](const VarDesc& input) {
    return !input.type.shape.empty() && input.type.shape[0].is_constant();
  };
  return !inputs.empty() && std::ranges::all_of(inputs, is_fixed)
             ? std::max<int64_t>(inputs[0].type.shape[0].value(), 1)
             : kBatchRows;
}

absl::StatusOr<std::shared_ptr<const Dataset>> EncodeRaw(
    const InferenceModel& model, const std::vector<NamedFile>& files,
    const std::vector<std::string>& assignments) {
  SCULL_ASSIGN_OR_RETURN(const std::optional<Preprocessing> preprocessing,
                         StoredPreprocessing(model.info));
  SCULL_ASSIGN_OR_RETURN(
      const RawData data,
      OpenRawData(files, model.info, preprocessing ? &*preprocessing : nullptr, assignments));
  SCULL_ASSIGN_OR_RETURN(const Encoder encoder,
                         Encoder::Create(preprocessing.value_or(Preprocessing()), FLAGS_threads));
  const std::vector<std::string> fields = NamesOf(model.program.VarsOfKind(VarKind::kInput));
  // Where the data has labels, a row with none is one that training left out, such as a total.
  const auto labelled = encoder.Encode(data, DataUse::kEvaluation, fields);
  return labelled.ok() ? labelled : encoder.Encode(data, DataUse::kPrediction, fields);
}

// Generation builds a decoder anew from its float weights, so it could not use an int8 program.
absl::Status CheckIsNoLanguageModel(const InferenceModel& model, const std::string& path) {
  const auto task = model.info.metadata.find(Text(kFolderKeys, "task"));
  if (task == model.info.metadata.end() || task->second != ToString(Task::kGeneration)) return {};
  return InvalidArgument(path,
                         " is a language model, which cannot generate text in int8. To make its "
                         "weights smaller, give --weight-bits=8 or 4 to `scull generate` or "
                         "`scull serve`, or convert it to GGUF");
}

absl::StatusOr<Job> OpenJobFor(const InferenceModel& model, const std::string& config,
                               const Arguments& arguments) {
  JobOptions options{.evaluated_export = &model};
  SCULL_ASSIGN_OR_RETURN(options.preprocessing, StoredPreprocessing(model.info));
  return OpenJob({.path = config, .assignments = arguments.assignments}, std::move(options),
                 JobNotes::kOfEvaluation);
}

}  // namespace

absl::StatusOr<Calibration> OpenCalibration(const Arguments& arguments, const std::string& data,
                                            const std::string& eval_config, int64_t rows) {
  const bool is_config = NamesConfig(data), has_config = is_config || !eval_config.empty();
  SCULL_ASSIGN_OR_RETURN(const std::vector<NamedFile> files, ExpandFileList(is_config ? "" : data));
  const bool is_raw = !files.empty() && files[0].name.empty() && IsRawData(files[0].path);
  if (!has_config && !is_raw && !arguments.assignments.empty())
    return UsageError("'", arguments.assignments[0], "' is only for a config or a CSV file");

  Calibration opened;
  std::shared_ptr<const Dataset> dataset;
  if (files.empty() || is_raw) {
    SCULL_ASSIGN_OR_RETURN(opened.model, OpenModel(arguments.path));
  } else {
    SCULL_ASSIGN_OR_RETURN(const ModelAndInputs tensors,
                           OpenWithInputs(arguments.path, files, ModelUse::kResults,
                                          FLAGS_signature, Feeding::kByRows));
    opened.model = tensors.predictor.model();
    // Tensors that share no first axis are one whole feed.
    dataset = InMemoryDataset::FromTensors(tensors.inputs).value_or(nullptr);
    if (dataset == nullptr) opened.batches = {tensors.inputs};
  }
  SCULL_RETURN_IF_ERROR(CheckIsNoLanguageModel(opened.model, arguments.path));
  SCULL_ASSIGN_OR_RETURN(opened.model, WithOnlySignature(FLAGS_signature, opened.model));
  if (is_raw) {
    SCULL_ASSIGN_OR_RETURN(
        dataset, EncodeRaw(opened.model, files,
                           has_config ? std::vector<std::string>() : arguments.assignments));
  }
  if (is_config) {
    SCULL_ASSIGN_OR_RETURN(opened.job, OpenJobFor(opened.model, data, arguments));
    dataset = opened.job->train;
  }
  if (!eval_config.empty()) {
    SCULL_ASSIGN_OR_RETURN(opened.job, OpenJobFor(opened.model, eval_config, arguments));
    if (opened.job->eval == nullptr)
      return UsageError(eval_config, ": nothing to evaluate on; set data.eval or data.validation");
  }
  if (dataset != nullptr) {
    SCULL_ASSIGN_OR_RETURN(opened.batches, Draw(*dataset, rows, BatchRowsOf(opened.model)));
  }
  for (TensorMap& batch : opened.batches) {
    SCULL_ASSIGN_OR_RETURN(batch, ToFeeds(opened.model.program, batch));
  }
  return opened;
}

}  // namespace scull
