#include "scull/io/data/rows/row_stream.h"

#include <algorithm>

#include "scull/io/datasets/shuffle.h"

namespace scull {

void RowStore::Add(const RowView& row) {
  width_ = row.cells.size();
  origins_.push_back({row.source, row.positions.data(), row.line, row.index});
  for (const std::string_view cell : row.cells) {
    text_ += cell;
    ends_.push_back(text_.size());
  }
}

void RowStore::Clear() {
  origins_.clear();
  text_.clear();
  ends_.resize(1);
}

RowView RowStore::ViewOf(size_t row) {
  for (size_t i = row * width_; i < (row + 1) * width_; ++i)
    cells_.emplace_back(text_.data() + ends_[i], ends_[i + 1] - ends_[i]);
  const auto& [source, positions, line, index] = origins_[row];
  return {source, {positions, width_}, Cells(cells_).last(width_), line, index};
}

RowView RowStore::At(size_t row) {
  cells_.clear();
  return ViewOf(row);
}

std::vector<RowView> RowStore::All() {
  cells_.clear();
  cells_.reserve(ends_.size());
  std::vector<RowView> rows(origins_.size());
  for (size_t row = 0; row < rows.size(); ++row) rows[row] = ViewOf(row);
  return rows;
}

absl::StatusOr<RowView> RowStream::At(int64_t epoch, int64_t index) {
  if (epoch != epoch_ || index < begin_ || index >= end_)
    SCULL_RETURN_IF_ERROR(MoveTo(epoch, index));
  return store_.At(shuffle_ ? row_order_[index - begin_] : index - begin_);
}

absl::Status RowStream::MoveTo(int64_t epoch, int64_t index) {
  const std::vector<RowSet::Block>& blocks = reader_.data().row_set().blocks;
  if (epoch != epoch_ || index < begin_) {
    block_order_.resize(blocks.size());
    std::iota(block_order_.begin(), block_order_.end(), 0);
    if (shuffle_) block_order_ = ShuffledOrder(std::ssize(blocks), seed_, epoch);
    epoch_ = epoch;
    next_block_ = begin_ = end_ = 0;
  }
  // Windows are of one size, so that an epoch does not end on a few blocks.
  const size_t windows = shuffle_ ? (blocks.size() - 1) / kWindowBlocks + 1 : blocks.size();
  const size_t window_size = (blocks.size() - 1) / windows + 1;
  std::vector<int64_t> window;
  while (index >= end_) {
    begin_ = end_;
    window.clear();
    while (window.size() < window_size && next_block_ < blocks.size()) {
      window.push_back(block_order_[next_block_++]);
      end_ += blocks[window.back()].rows;
    }
  }
  if (shuffle_) row_order_ = ShuffledOrder(end_ - begin_, seed_ + next_block_, epoch);

  std::ranges::sort(window);
  if (window == loaded_) return {};  // Small data is read only once.
  loaded_.clear();
  store_.Clear();
  for (const int64_t block : window) {
    const absl::Status read = reader_.ReadBlock(block, [this](const RowView& row) {
      store_.Add(row);
      return absl::OkStatus();
    });
    if (!read.ok()) epoch_ = -1;
    SCULL_RETURN_IF_ERROR(read);
  }
  loaded_ = std::move(window);
  return {};
}

}  // namespace scull
