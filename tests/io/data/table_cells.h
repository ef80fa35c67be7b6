// Opens tables and gives their cells as text, before any column has a type.
#pragma once

#include "scull/io/data/rows/column_reader.h"
#include "scull/tests/io/data/table_files.h"
#include "scull/tests/support/matchers.h"
#include "scull/tests/support/temp_dir.h"

namespace scull {

// The columns' names, and then each row.
inline absl::StatusOr<TextRows> CellsOf(const RawData& data) {
  SCULL_ASSIGN_OR_RETURN(const ColumnReader reader, ColumnReader::Of(data, data.columns()));
  TextRows rows = {data.columns()};
  SCULL_RETURN_IF_ERROR(reader.ReadAll([&](const RowView& row) {
    rows.emplace_back(row.cells.begin(), row.cells.end());
    return absl::OkStatus();
  }));
  return rows;
}

inline std::string SavedTable(const std::string& name) {
  return Text(SCULL_SOURCE_DIR, "/tests/io/data/saved/", name);
}

class TableCellsTest : public testing::Test {
 protected:
  // The file's name says nothing of its format. The known column is "y" unless another is given.
  absl::StatusOr<RawData> Open(const std::string& bytes, RawDataOptions options = {}) {
    if (options.known_column.empty()) options.known_column = "y";
    absl::StatusOr<RawData> data = RawData::Open({dir_.Write("table", bytes)}, options);
    notes_ = data.ok() ? absl::StrJoin(data->notes(), "\n") : "";
    return data;
  }

  // An error fails the test.
  TextRows Read(const std::string& bytes, const RawDataOptions& options = {}) {
    const absl::StatusOr<RawData> data = Open(bytes, options);
    const absl::StatusOr<TextRows> rows = data.ok() ? CellsOf(*data) : data.status();
    EXPECT_OK(rows);
    return rows.value_or(TextRows());
  }

  // The number in the first column of the first row.
  absl::StatusOr<double> FirstNumber(const std::string& bytes, const RawDataOptions& options = {}) {
    SCULL_ASSIGN_OR_RETURN(const RawData data, Open(bytes, options));
    SCULL_ASSIGN_OR_RETURN(const ColumnReader reader, ColumnReader::Of(data, data.columns()));
    absl::StatusOr<double> number;
    SCULL_RETURN_IF_ERROR(reader.ReadAll([&](const RowView& row) {
      if (row.index == 0) number = row.Number(0);
      return absl::OkStatus();
    }));
    return number;
  }

  TempDir dir_;
  std::string notes_;  // Of the last table that was opened.
};

}  // namespace scull
