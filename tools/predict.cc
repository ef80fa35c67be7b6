// scull predict
#include <algorithm>
#include <cmath>

#include "absl/strings/str_replace.h"
#include "scull/io/in_memory_dataset.h"
#include "scull/tools/loading.h"

DEFINE_string(input, "", "The rows: a tensor file, or NAME=FILE pairs separated by commas.");
DEFINE_string(output, "", "The CSV file to write; by default, or as -, standard output.");
DEFINE_int64(batch_size, 256, "Rows to run at a time, 1 or more; by default 256.");
DEFINE_validator(batch_size, [](const char*, int64_t rows) { return rows > 0; });

namespace scull {
namespace {

// A leading apostrophe keeps a spreadsheet from running the text as a formula.
std::string CsvText(std::string text) {
  if (text.find_first_of("=+-@\t\r") == 0) text.insert(0, "'");
  if (text.find_first_of(",\"\r\n") == std::string::npos) return text;
  return Text('"', absl::StrReplaceAll(text, {{"\"", "\"\""}}), '"');
}

// With all the digits of its own type.
std::string CsvNumber(const Tensor& tensor, int64_t index) {
  return VisitDType(tensor.dtype(), [&]<typename T>(T) { return Text(+tensor.data<T>()[index]); });
}

int64_t RowWidth(const Tensor& tensor) { return tensor.size() / tensor.dims()[0]; }

// A classifier gives its class and probabilities; any other model, each value of each output.
class CsvRows {
 public:
  explicit CsvRows(std::vector<std::string> class_names) : class_names_(std::move(class_names)) {}

  // The first call's text begins with the header.
  absl::StatusOr<std::string> Format(const Batch& batch, TensorMap outputs) {
    for (const auto& [name, tensor] : outputs) {
      if (tensor.rank() > 0 && tensor.dims()[0] == batch.size()) continue;
      return InvalidArgument("the output '", name, "' is ", tensor, " for ", batch.size(),
                             " rows, so it has no place in a table; use 'scull run'");
    }
    const auto found = outputs.find("probabilities");
    const bool classifies =
        found != outputs.end() && found->second.rank() == 2 && RowWidth(found->second) > 1;
    if (classifies) outputs = TensorMap{*found};

    std::string text = std::exchange(has_header_, true) ? "" : Header(outputs, classifies);
    for (int64_t row = 0; row < batch.size(); ++row) {
      text += Text(batch.source_rows[row]);
      for (const auto& [name, tensor] : outputs) {
        const int64_t width = RowWidth(tensor), first = row * width;
        if (classifies) {
          int64_t best = 0;
          for (int64_t i = 1; i < width; ++i) {
            if (tensor.At(first + i) > tensor.At(first + best)) best = i;
          }
          // A NaN among the logits makes every probability NaN, and then no class has won.
          text += Text(",", std::isnan(tensor.At(first + best)) ? "" : CsvText(ClassName(best)));
        }
        for (int64_t i = 0; i < width; ++i) text += Text(",", CsvNumber(tensor, first + i));
      }
      text += '\n';
    }
    return text;
  }

 private:
  std::string ClassName(int64_t index) const {
    return index < std::ssize(class_names_) ? class_names_[index] : Text(index);
  }

  std::string Header(const TensorMap& outputs, bool classifies) const {
    std::string header = classifies ? "row,prediction" : "row";
    for (const auto& [name, tensor] : outputs) {
      for (int64_t i = 0; i < RowWidth(tensor); ++i) {
        header += Text(",", CsvText(classifies              ? Text("probability_", ClassName(i))
                                    : RowWidth(tensor) == 1 ? name
                                                            : Text(name, "_", i)));
      }
    }
    return header + "\n";
  }

  std::vector<std::string> class_names_;
  bool has_header_ = false;
};

absl::Status Predict(const Arguments& arguments) {
  const std::vector<NamedFile> files = ParseFileList(FLAGS_input);
  if (files.empty()) return UsageError("'scull predict' needs --input=DATA");
  const bool prints = !IsGiven("output") || FLAGS_output == "-";
  if (!prints) SCULL_RETURN_IF_ERROR(CheckOutputPath(FLAGS_output, files));
  SCULL_ASSIGN_OR_RETURN(const ModelAndInputs opened,
                         OpenWithInputs(arguments.path, files, "", Feeding::kByRows));
  const Predictor& predictor = opened.predictor;
  const auto data = InMemoryDataset::FromTensors(opened.inputs);
  SCULL_RETURN_IF_ERROR(WithContext(data.status(), FLAGS_input));

  CsvRows rows(predictor.model().info.class_names);
  const auto write_to = [&](WritableFile* file) {
    return predictor.Predict(**data, FLAGS_batch_size,
                             [&](const Batch& batch, const TensorMap& outputs) -> absl::Status {
                               SCULL_ASSIGN_OR_RETURN(const auto text, rows.Format(batch, outputs));
                               if (file != nullptr) return file->Append(text);
                               Print(text);
                               return {};
                             });
  };
  if (prints) return write_to(nullptr);
  return WriteFileAtomically(FLAGS_output, [&](WritableFile& file) { return write_to(&file); });
}

}  // namespace

Command PredictCommand() {
  return {.name = "predict",
          .summary = "Writes a model's prediction for each row, as CSV.",
          .usage = "MODEL --input=DATA [--output=FILE]",
          .details = R"(DATA is .safetensors, .npz, .npy or IDX; a lone array feeds the only input.

  scull predict out/export/best --input=images.npy --output=predictions.csv)",
          .flags = {"input", "output", "batch-size", "weights", "threads", "device"},
          .takes_assignments = false,
          .run = Predict};
}

}  // namespace scull
