// A GroupEncoder fills kGroupField from the column that Preprocessing::group names.
#pragma once

#include "scull/io/data/columns/column_encoder.h"
#include "scull/io/data/rows/arranged_rows.h"

namespace scull {

class GroupEncoder final : public ColumnEncoder {
 public:
  using ColumnEncoder::ColumnEncoder;

  std::vector<Field> Fields() const override { return {{kGroupField, DType::kInt64}}; }

  absl::StatusOr<std::vector<Tensor>> Encode(const EncodingJob& job, size_t cell) const override {
    Ints groups;
    for (const RowView& row : job.rows) {
      SCULL_RETURN_IF_ERROR(Check(row, cell).status());
      groups.push_back(GroupNumber(row.cells[cell]));
    }
    return OneTensor({std::ssize(groups)}, groups);
  }

  absl::StatusOr<CellState> Check(const RowView& row, size_t cell) const override {
    if (!Trimmed(row.cells[cell]).empty()) return CellState::kKnown;
    return InvalidArgument(row.Where(cell), " is empty, so the row has no group to be ranked in");
  }
};

}  // namespace scull
