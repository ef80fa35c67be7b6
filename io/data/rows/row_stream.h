// A RowStream gives the rows of raw data in an epoch's order, shuffled or not, while it holds only
// a bounded number of them in memory.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "scull/io/data/rows/column_reader.h"

namespace scull {

// A shuffled epoch takes the blocks in a random order, at most this many at a time, and shuffles
// the rows within each such window. Changing it would change the rows that a resumed run reads.
inline constexpr size_t kWindowBlocks = 128;

// Holds copies of rows, with the text of all their cells in one string.
class RowStore {
 public:
  void Add(const RowView& row);
  void Clear();
  // The cells of these views last until the next call of any method.
  RowView At(size_t row);
  std::vector<RowView> All();

 private:
  struct Origin {
    const RowSource* source;
    const int* positions;
    int64_t line, index;
  };

  // Appends the row's cells to `cells_`, which must have room.
  RowView ViewOf(size_t row);

  size_t width_ = 0;  // The number of cells in a row.
  std::vector<Origin> origins_;
  std::string text_;
  std::vector<size_t> ends_ = {0};  // Cell i is text_[ends_[i], ends_[i + 1]).
  std::vector<std::string_view> cells_;
};

// For one thread at a time. `reader` must outlive it.
class RowStream {
 public:
  RowStream(const ColumnReader& reader, bool shuffle, uint64_t seed)
      : reader_(reader), shuffle_(shuffle), seed_(seed) {}

  // Reads only the window that holds that row. Its cells last until the next call.
  absl::StatusOr<RowView> At(int64_t epoch, int64_t index);

 private:
  // Loads the window that holds that row.
  absl::Status MoveTo(int64_t epoch, int64_t index);

  const ColumnReader& reader_;
  const bool shuffle_;
  const uint64_t seed_;

  int64_t epoch_ = -1;
  std::vector<int64_t> block_order_;
  size_t next_block_ = 0;        // In that order, after the window.
  int64_t begin_ = 0, end_ = 0;  // The window's rows in the epoch.
  std::vector<int64_t> loaded_;  // The blocks in `store_`, in rising order.
  std::vector<int64_t> row_order_;
  RowStore store_;
};

}  // namespace scull
