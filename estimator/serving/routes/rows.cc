// The route that predicts from raw rows, texts and images. Each prediction is an object with the
// columns that `scull predict` writes.
#include <unordered_set>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "scull/estimator/predictions/position_labels.h"
#include "scull/estimator/serving/routes/json_body.h"
#include "scull/estimator/serving/routes/request_rows.h"
#include "scull/estimator/serving/routes/routes.h"

namespace scull::serving {
namespace {

std::string JsonOf(const TableCell& cell) {
  if (cell.kind != TableCell::Kind::kNumber) return JsonString(cell.text);
  // Of the numbers, only NaN and the infinities end in a letter.
  return !cell.text.empty() && absl::ascii_isdigit(cell.text.back()) ? cell.text : "null";
}

// A parser would lose one of two equal keys, as two classes of one name would give. The model's own
// columns choose before the kept ones do.
std::vector<std::string> KeysOf(const std::vector<TableCell>& headings) {
  std::vector<std::string> keys(headings.size());
  std::unordered_set<std::string> taken(headings.size());
  for (const TableCell::Kind kind : {TableCell::Kind::kText, TableCell::Kind::kKept}) {
    for (size_t i = 0; i < keys.size(); ++i) {
      if (headings[i].kind != kind) continue;
      std::string name = headings[i].text;
      for (int repeat = 1; !taken.insert(name).second; ++repeat)
        name = Text(headings[i].text, ".", repeat);
      keys[i] = JsonString(name) + ":";
    }
  }
  return keys;
}

std::string ListOf(const TableRows& table) {
  const std::vector<std::string> keys = KeysOf(table.headings);
  std::string text = "[";
  for (size_t i = 0; i < table.cells.size(); ++i) {
    const size_t column = i % keys.size();
    text += i == 0 ? "{" : column == 0 ? "},{" : ",";
    text += keys[column];
    text += JsonOf(table.cells[i]);
  }
  return text + (table.cells.empty() ? "]" : "}]");
}

absl::StatusOr<std::string> ListOfMasks(const Batch& batch, const TensorMap& outputs,
                                        const Column& label) {
  std::string text = "[";
  for (int64_t row = 0; row < batch.size(); ++row) {
    SCULL_ASSIGN_OR_RETURN(const std::string png, PredictedMask(batch, outputs, row, label));
    text += Text(row == 0 ? "" : ",", R"({"row":)", row, R"(,"mask":{"b64":")",
                 absl::Base64Escape(png), "\"}}");
  }
  return text + "]";
}

absl::StatusOr<std::string> ListOfPredictions(const Version& version, const Batch& batch,
                                              const TensorMap& outputs) {
  if (const Column* masks = LabelOfType(ColumnType::kMask, version.predictor->preprocessing()))
    return ListOfMasks(batch, outputs, *masks);
  SCULL_ASSIGN_OR_RETURN(const TableRows table, version.table->RowsOf(batch, outputs));
  return ListOf(table);
}

}  // namespace

absl::Status PredictRows(Call& call) {
  SCULL_ASSIGN_OR_RETURN(const Predictor* predictor, call.predictor());
  if (predictor->preprocessing() == nullptr) {
    return InvalidArgument("the model '", call.model_name(),
                           "' takes tensors, not rows; use /v2/models/", call.model_name(),
                           "/infer");
  }
  SCULL_ASSIGN_OR_RETURN(const std::vector<RawRow> rows,
                         ReadRows(call, *predictor->preprocessing()));
  std::vector<std::string> notes;
  SCULL_ASSIGN_OR_RETURN(Batch encoded, EncodeRequest(*predictor, rows, notes));
  const auto batch = std::make_shared<const Batch>(std::move(encoded));
  const auto respond = [&version = call.version(), batch,
                        notes](const TensorMap& outputs) -> absl::StatusOr<HttpResponse> {
    SCULL_ASSIGN_OR_RETURN(const std::string list, ListOfPredictions(version, *batch, outputs));
    return HttpResponse{.body = Text(R"({"predictions":)", list, WarningsMember(notes), "}")};
  };
  return call.PredictEncoded(*batch, respond);
}

}  // namespace scull::serving
