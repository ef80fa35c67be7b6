// A ColumnReader reads chosen columns of a RawData, row by row. Each file may have its columns in
// another order, and the reader hides that.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "scull/io/data/raw_data.h"
#include "scull/io/data/rows/row_source.h"

namespace scull {

// One row's cells, in the order of a ColumnReader's columns.
struct RowView {
  // "sales.csv:12", or an image's path.
  std::string Where() const;
  // "sales.csv:12: column 'age'".
  std::string Where(size_t column) const;
  DecimalMark Mark(size_t column) const;
  // NaN if the cell is missing. The error names the cell's place.
  absl::StatusOr<double> Number(size_t column) const;

  const RowSource* source = nullptr;
  std::span<const int> positions;  // Of each column in the source; -1 if it has none.
  Cells cells;
  int64_t line = 0;
  int64_t index = 0;  // Among all rows of all sources.
};

// Immutable and thread-safe.
class ColumnReader {
 public:
  using Visitor = std::function<absl::Status(const RowView& row)>;

  // Refuses a column that the data lacks, or that one of its CSV files does.
  static absl::StatusOr<ColumnReader> Of(RawData data, const std::vector<std::string>& columns);
  // Gives each row all the cells that its own source has.
  static ColumnReader OfWholeRows(RawData data);

  const RawData& data() const { return data_; }
  // Visit the chosen rows of one of RowSet::blocks, or of all. A view's cells last only for the
  // visit; its `source` and `positions` last as long as this reader.
  absl::Status ReadBlock(size_t block, const Visitor& visit) const;
  absl::Status ReadAll(const Visitor& visit) const;

 private:
  // A column that is read as a list, from the source's columns that hold its items.
  struct JoinedList {
    size_t column = 0;
    std::vector<int> items;
  };

  explicit ColumnReader(RawData data) : data_(std::move(data)) {}

  RawData data_;
  std::vector<std::vector<int>> positions_;     // For each source.
  std::vector<std::vector<JoinedList>> lists_;  // Likewise.
};

// The rows of `data` for which `keeps` is true. It gets them in order, with those columns.
absl::StatusOr<RawData> SelectRows(const RawData& data, const std::vector<std::string>& columns,
                                   const std::function<bool(const RowView& row)>& keeps);
// The rows of `data` that are not in `part`, which was selected from it.
RawData OtherRows(const RawData& data, const RawData& part);

}  // namespace scull
