// `scull predict` runs a model over the rows of a table, images or tensor files, and writes CSV.
#include "scull/io/in_memory_dataset.h"
#include "scull/tools/support/loading.h"
#include "scull/tools/support/prediction_table.h"
#include "scull/tools/support/signals.h"

DEFINE_string(input, "",
              "The rows: files, folders or patterns, or NAME=FILE pairs, separated by commas; "
              "or - for a table on standard input.");
DEFINE_string(output, "", "The CSV file to write; by default, or as -, standard output.");
DEFINE_int64(batch_size, 256, "Rows to run at a time, 1 or more; by default 256.");
DEFINE_validator(batch_size, [](const char*, int64_t rows) { return rows > 0; });

namespace scull {
namespace {

// `run` makes the predictions.
absl::Status WriteTable(const Predictor& predictor,
                        const std::function<absl::Status(const PredictionSink&)>& run) {
  PredictionTable table(predictor);
  const auto write_to = [&](WritableFile* file) {
    return run([&](const Batch& batch, const TensorMap& outputs) -> absl::Status {
      if (StopIsRequested()) return absl::CancelledError("interrupted");
      SCULL_ASSIGN_OR_RETURN(const std::string text, table.Format(batch, outputs));
      if (file != nullptr) return file->Append(text);
      Print(text);
      return {};
    });
  };
  if (!IsGiven("output") || FLAGS_output == "-") return write_to(nullptr);
  return WithStopDeferred([&] {
    return WriteFileAtomically(FLAGS_output, [&](WritableFile& file) { return write_to(&file); });
  });
}

absl::Status PredictRaw(const Arguments& arguments, const std::vector<NamedFile>& files) {
  SCULL_ASSIGN_OR_RETURN(const ModelAndInputs opened, OpenPredictor(arguments.path));
  LogPrecision(opened);
  const Predictor& predictor = opened.predictor;
  SCULL_ASSIGN_OR_RETURN(
      const RawData data,
      OpenRawData(files, predictor.model().info, predictor.preprocessing(), arguments.assignments));
  return WriteTable(predictor, [&](const PredictionSink& sink) {
    return predictor.Predict(data, FLAGS_batch_size, sink, FLAGS_signature);
  });
}

absl::Status Predict(const Arguments& arguments) {
  SCULL_ASSIGN_OR_RETURN(const std::vector<NamedFile> matches, ExpandFileList(FLAGS_input));
  if (matches.empty()) return UsageError("'scull predict' needs --input=DATA");
  if (IsGiven("output") && FLAGS_output != "-") {
    std::vector<NamedFile> sources = matches;
    sources.push_back({"", arguments.path});
    if (!FLAGS_weights.empty()) sources.push_back({"", FLAGS_weights});
    SCULL_RETURN_IF_ERROR(CheckOutputPath(FLAGS_output, sources));
  }
  if (IsStandardInput(matches) || (matches[0].name.empty() && IsRawData(matches[0].path)))
    return PredictRaw(arguments, matches);
  if (!arguments.assignments.empty())
    return UsageError("'", arguments.assignments[0], "' is only for a table");
  SCULL_ASSIGN_OR_RETURN(const ModelAndInputs opened,
                         OpenWithInputs(arguments.path, matches, ModelUse::kResults,
                                        FLAGS_signature, Feeding::kByRows));
  LogPrecision(opened);
  const auto data = InMemoryDataset::FromTensors(opened.inputs);
  SCULL_RETURN_IF_ERROR(WithContext(data.status(), FLAGS_input));
  return WriteTable(opened.predictor, [&](const PredictionSink& sink) {
    return opened.predictor.Predict(**data, FLAGS_batch_size, sink, FLAGS_signature);
  });
}

}  // namespace

Command PredictCommand() {
  return {
      .name = "predict",
      .summary = "Writes a model's prediction for each row, as CSV.",
      .usage = "MODEL --input=DATA [--output=FILE] [csv.KEY=VALUE ...]",
      .details =
          R"(DATA is a table, images or a folder of them, for a model that was trained on such; or
.safetensors, .npz, .npy or IDX, where a lone array feeds the only input.

  scull predict out/export/best --input=customers.csv --output=predictions.csv
  head -100 customers.csv | scull predict out/export/best --input=-)",
      .flags = {"input", "output", "batch-size", "signature", "allow-changed-columns", "weights",
                "threads", "device", "precision"},
      .run = Predict};
}

}  // namespace scull
