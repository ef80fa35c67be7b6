// Divides the rows of a table into blocks. The blocks decide the order of a shuffled epoch, so they
// must not depend on the format that the table was saved in, nor on how its numbers are spelled.
// Changing these rules would change the rows that a resumed run reads.
#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "scull/io/data/tables/text_file.h"

namespace scull {

struct TextBlock {
  TextPlace start;
  uint64_t size = 0;  // In bytes of text.
  int64_t rows = 0;
};

std::vector<int64_t> RowCounts(const std::vector<TextBlock>& blocks);

// The size of a cell that is too long to be a number or a date, and 0 for any other.
uint64_t LongBytes(std::string_view cell);

// Gets the rows of a file in order. A block ends once its cells weigh 64 KiB, where each cell
// weighs 8 bytes and its LongBytes.
class BlockCutter {
 public:
  // With `by_pieces`, each piece of TextFile::Scan is a block instead, as it was in release 0.1.0.
  explicit BlockCutter(bool by_pieces) : by_pieces_(by_pieces) {}

  void StartPiece(TextPlace place);
  // `long_bytes` is the sum over the row's cells.
  void AddRow(TextPlace place, size_t columns, uint64_t long_bytes);
  int64_t rows() const { return rows_; }

  // The blocks of the first `rows` rows, which end at the offset `end`.
  std::vector<TextBlock> Blocks(uint64_t end, int64_t rows) const;

 private:
  struct Cut {
    TextPlace place;
    int64_t rows_before = 0;
  };

  bool by_pieces_;
  std::vector<Cut> cuts_;  // Where each block starts.
  int64_t rows_ = 0;
  uint64_t weight_ = 0;  // Of the last block.
};

}  // namespace scull
