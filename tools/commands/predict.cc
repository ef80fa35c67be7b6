// `scull predict` runs a model over the rows of a table, images or tensor files, and writes CSV.
#include "absl/strings/match.h"
#include "scull/estimator/predictions/position_labels.h"
#include "scull/estimator/predictions/prediction_table.h"
#include "scull/io/in_memory_dataset.h"
#include "scull/tools/support/csv_cells.h"
#include "scull/tools/support/loading.h"
#include "scull/tools/support/mask_writer.h"
#include "scull/tools/support/signals.h"

DEFINE_string(input, "",
              "The rows: files, folders or patterns, or NAME=FILE pairs, separated by commas; "
              "or - for a table on standard input.");
DEFINE_string(output, "",
              "The CSV file to write; by default, or as -, standard output. For masks, a folder.");
DEFINE_int64(batch_size, 256,
             "Rows to run at a time, 1 or more; by default 256, or 32 texts or photos.");
DEFINE_validator(batch_size, [](const char*, int64_t rows) { return rows > 0; });

namespace scull {
namespace {

std::string CsvLines(const std::vector<TableCell>& cells, size_t columns) {
  std::string text;
  for (size_t i = 0; i < cells.size(); ++i) {
    const auto& [kind, cell] = cells[i];
    text += kind == TableCell::Kind::kText ? CsvText(cell) : CsvCell(cell);
    text += (i + 1) % columns == 0 ? '\n' : ',';
  }
  return text;
}

// `run` makes the predictions.
absl::Status WriteTable(const Predictor& predictor,
                        const std::function<absl::Status(const PredictionSink&)>& run) {
  const PredictionTable table(predictor);
  bool has_header = false;
  const auto write_to = [&](WritableFile* file) {
    return run([&](const Batch& batch, const TensorMap& outputs) -> absl::Status {
      if (StopIsRequested()) return absl::CancelledError("interrupted");
      SCULL_ASSIGN_OR_RETURN(const TableRows rows, table.RowsOf(batch, outputs));
      std::string text = has_header ? "" : CsvLines(rows.headings, rows.headings.size());
      text += CsvLines(rows.cells, rows.headings.size());
      if (!has_header && !rows.left_out.empty()) {
        Log(Text("note: the table has only the classes; 'scull run' also gives ",
                 NameList(rows.left_out)));
      }
      has_header = true;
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

absl::Status CheckOutput(const Arguments& arguments, std::vector<NamedFile> sources) {
  if (!IsGiven("output") || FLAGS_output == "-") return {};
  sources.push_back({"", arguments.path});
  if (!FLAGS_weights.empty()) sources.push_back({"", FLAGS_weights});
  return CheckOutputPath(FLAGS_output, sources);
}

// A large model of text or images runs as fast on a few rows at a time, and in far less memory.
int64_t BatchSizeFor(const Preprocessing& preprocessing) {
  constexpr int64_t kFewRows = 32, kLargeImage = int64_t{224} * 224;
  const auto is_large = [](const Column& column) {
    return column.pads_to_batch || (column.type == ColumnType::kImage &&
                                    column.image.height * column.image.width >= kLargeImage);
  };
  return !IsGiven("batch_size") && std::ranges::any_of(preprocessing.features, is_large)
             ? kFewRows
             : FLAGS_batch_size;
}

// If `status` says that the data lacks the model's column of text, adds how to name another.
absl::Status WithTextColumnAdvice(const absl::Status& status, const Preprocessing& preprocessing) {
  const auto text =
      std::ranges::find(preprocessing.features, ColumnType::kWordPieces, &Column::type);
  if (text == preprocessing.features.end() ||
      !absl::StrContains(status.message(), Text("has no column '", text->name, "'")))
    return status;
  return absl::Status(
      status.code(),
      Text(status.message(), "\nTo read the text from another column, add text.column=NAME."));
}

absl::Status PredictRaw(const Arguments& arguments, const std::vector<NamedFile>& files) {
  std::vector<std::string> assignments = arguments.assignments;
  SCULL_ASSIGN_OR_RETURN(const ModelAndInputs opened,
                         OpenPredictor(arguments.path, TakeTextColumns(assignments)));
  const Predictor& predictor = opened.predictor;
  const Column* masks = LabelOfType(ColumnType::kMask, predictor.preprocessing());
  if (masks == nullptr) SCULL_RETURN_IF_ERROR(CheckOutput(arguments, files));
  LogPrecision(opened);
  SCULL_ASSIGN_OR_RETURN(const RawData data, OpenRawData(files, predictor.model().info,
                                                         predictor.preprocessing(), assignments));
  const auto run = [&](const PredictionSink& sink) {
    const Preprocessing& preprocessing = *predictor.preprocessing();
    return WithTextColumnAdvice(
        predictor.Predict(data, BatchSizeFor(preprocessing), sink, FLAGS_signature), preprocessing);
  };
  if (masks == nullptr) return WriteTable(predictor, run);
  if (!IsGiven("output") || FLAGS_output == "-")
    return UsageError("the model predicts masks, so it needs --output=FOLDER");
  SCULL_ASSIGN_OR_RETURN(MaskWriter writer, MaskWriter::Open(FLAGS_output, *masks));
  return run(std::ref(writer));
}

absl::Status Predict(const Arguments& arguments) {
  SCULL_ASSIGN_OR_RETURN(const std::vector<NamedFile> matches, ExpandFileList(FLAGS_input));
  if (matches.empty()) return UsageError("'scull predict' needs --input=DATA");
  if (IsStandardInput(matches) || (matches[0].name.empty() && IsRawData(matches[0].path)))
    return PredictRaw(arguments, matches);
  SCULL_RETURN_IF_ERROR(CheckOutput(arguments, matches));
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
      .usage = "MODEL --input=DATA [--output=FILE] [text.column=NAME] [csv.KEY=VALUE ...]",
      .details =
          R"(DATA is a table, images or a folder of them, for a model that was trained on such; or
.safetensors, .npz, .npy or IDX, where a lone array feeds the only input.

  scull predict out/export/best --input=customers.csv --output=predictions.csv
  head -100 customers.csv | scull predict out/export/best --input=-)",
      .flags = {"input", "output", "batch-size", "signature", "allow-changed-columns", "weights",
                "ignore-settings", "threads", "device", "precision"},
      .opens_export = true,
      .run = Predict};
}

}  // namespace scull
