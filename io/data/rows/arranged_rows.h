// ArrangedRows is a RowStream that can also bring like rows together: those of one group, which a
// ranking loss compares, or texts of one length, which need little padding.
//
// A resumed run depends on these orders, so they must not change between releases.
#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "scull/io/data/rows/row_stream.h"
#include "scull/io/dataset.h"

namespace scull {

// The number that stands for the group with this name. It is below 2^53, so a float64 holds it.
int64_t GroupNumber(std::string_view cell);

struct Arrangement {
  bool is_plain() const { return !group_cell && text_cells.empty(); }

  // If set, the rows of each group follow one another. All rows are then held in memory.
  std::optional<size_t> group_cell;
  // Otherwise, when rows are shuffled, each batch gets rows in which these cells are about equally
  // long.
  std::vector<size_t> text_cells;
};

// For one thread at a time. `reader` must outlive it.
class ArrangedRows {
 public:
  ArrangedRows(const ColumnReader& reader, Arrangement arrangement, const BatchOptions& options);

  // The cells last until the next call.
  absl::StatusOr<RowView> At(int64_t epoch, int64_t index);

 private:
  // Reads the span of rows that starts there, and orders it.
  absl::Status Load(int64_t epoch, int64_t begin);
  void OrderByGroup(int64_t epoch);
  void OrderByLength(uint64_t seed);

  RowStream stream_;
  const Arrangement arrangement_;
  const BatchOptions options_;
  const int64_t row_count_;
  int64_t span_rows_ = 0;  // Rows are ordered within spans of this many; 0 if they are not.

  int64_t epoch_ = -1, begin_ = 0;  // Of the span that is loaded.
  RowStore store_;
  std::vector<int64_t> order_;
};

}  // namespace scull
