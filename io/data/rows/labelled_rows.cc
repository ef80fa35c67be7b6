#include "scull/io/data/rows/labelled_rows.h"

#include "scull/io/data/columns/column_kind.h"
#include "scull/io/data/rows/column_reader.h"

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

}  // namespace scull
