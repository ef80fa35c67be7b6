#include "scull/io/data/tables/blocks.h"

#include <algorithm>

namespace scull {
namespace {

constexpr uint64_t kBlockWeight = uint64_t{64} << 10;
constexpr uint64_t kCellWeight = 8;
constexpr uint64_t kLongestShortCell = 40;
// A block is read whole, so it also ends here. Only text that is not cells can make it this large.
constexpr uint64_t kMaxBlockBytes = uint64_t{16} << 20;

}  // namespace

std::vector<int64_t> RowCounts(const std::vector<TextBlock>& blocks) {
  std::vector<int64_t> counts;
  for (const TextBlock& block : blocks) counts.push_back(block.rows);
  return counts;
}

uint64_t LongBytes(std::string_view cell) {
  if (cell.size() <= kLongestShortCell) return 0;
  // Saving a table on Windows may add a carriage return to each line break inside a cell.
  const uint64_t size = cell.size() - std::ranges::count(cell, '\r');
  return size > kLongestShortCell ? size : 0;
}

void BlockCutter::StartPiece(TextPlace place) {
  // A piece that held no whole record is offered again.
  if (by_pieces_ && (cuts_.empty() || cuts_.back().place.offset < place.offset))
    cuts_.push_back({place, rows_});
}

void BlockCutter::AddRow(TextPlace place, size_t columns, uint64_t long_bytes) {
  if (!by_pieces_ && (cuts_.empty() || weight_ >= kBlockWeight ||
                      place.offset - cuts_.back().place.offset >= kMaxBlockBytes)) {
    cuts_.push_back({place, rows_});
    weight_ = 0;
  }
  weight_ += kCellWeight * columns + long_bytes;
  ++rows_;
}

std::vector<TextBlock> BlockCutter::Blocks(uint64_t end, int64_t rows) const {
  std::vector<TextBlock> blocks;
  for (size_t i = 0; i < cuts_.size() && cuts_[i].place.offset < end; ++i) {
    const Cut next = i + 1 < cuts_.size() ? cuts_[i + 1] : Cut{{end}, rows};
    blocks.push_back({cuts_[i].place, std::min(next.place.offset, end) - cuts_[i].place.offset,
                      std::min(next.rows_before, rows) - cuts_[i].rows_before});
  }
  return blocks;
}

}  // namespace scull
