#include "scull/io/data/rows/labelled_rows.h"

#include <map>

#include "scull/io/data/columns/column_kind.h"
#include "scull/io/data/columns/spellings.h"
#include "scull/io/data/rows/column_reader.h"
#include "scull/io/datasets/stratified.h"

namespace scull {

absl::StatusOr<RawData> LabelledRows(const RawData& data, const std::vector<Column>& labels,
                                     std::vector<std::string>& notes) {
  if (labels.empty()) return data;
  std::string first;
  const auto has_labels = [&](const RowView& row) {
    for (size_t i = 0; i < labels.size(); ++i) {
      if (!KindOf(labels[i].type).LacksLabel(labels[i], row.cells[i])) continue;
      if (first.empty()) first = row.Where(i);
      return false;
    }
    return true;
  };
  SCULL_ASSIGN_OR_RETURN(const RawData labelled, SelectRows(data, NamesOf(labels), has_labels));
  if (labelled.row_count() == 0) {
    return InvalidArgument(
        first, ": no row has a label",
        data.is_image_files() ? "; put the images in a subfolder for each class" : "");
  }
  if (const int64_t left_out = data.row_count() - labelled.row_count(); left_out > 0)
    notes.push_back(
        Text("only the rows that have a label, and not the other ", left_out, ", such as ", first));
  return labelled;
}

absl::StatusOr<RawData> HeldOutRows(const RawData& data, double fraction, const Column* classes) {
  std::vector<std::string> columns;
  std::map<std::string, int64_t> counts;
  const auto class_of = [&](const RowView& row) -> std::string {
    if (classes == nullptr) return "";
    if (!classes->merges_spellings) return CategoryOf(row.cells[0]);
    const std::string spelling = SpellingOf(row.cells[0]);
    const std::optional<bool> truth = TruthOf(spelling);
    return truth ? Text(*truth) : spelling;
  };
  if (classes == nullptr) {
    counts[""] = data.row_count();
  } else {
    columns = {classes->name};
    SCULL_ASSIGN_OR_RETURN(const ColumnReader reader, ColumnReader::Of(data, columns));
    SCULL_RETURN_IF_ERROR(reader.ReadAll([&](const RowView& row) {
      ++counts[class_of(row)];
      return absl::OkStatus();
    }));
  }
  SCULL_ASSIGN_OR_RETURN(auto sampler, StratifiedSampler<std::string>::Create(counts, fraction, 0));
  return SelectRows(data, columns,
                    [&](const RowView& row) { return sampler.Takes(class_of(row)); });
}

}  // namespace scull
