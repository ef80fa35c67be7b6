// A RowSource is one file or folder of rows, in any format. Opening it divides the rows into
// blocks, which can then be read one at a time and in any order, so that data larger than memory
// can be shuffled. A RowSet joins several sources, and is what a RawData holds.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "scull/io/data/columns/cells.h"
#include "scull/io/data/columns/column_names.h"
#include "scull/io/data/rows/change_watch.h"
#include "scull/io/data/rows/column_index.h"
#include "scull/io/data/rows/read_options.h"

namespace scull {

inline constexpr size_t kMaxColumns = 100'000;

using Cells = std::span<const std::string_view>;
// `line` is from 1. There is a cell for each column.
using RowVisitor = std::function<absl::Status(int64_t line, Cells cells)>;

// Immutable once opened.
struct RowSource {
  // Workbooks and Parquet files are read as CSV. In kRowsWithImages, the cell of an image column
  // has the image itself, and not its path.
  enum class Kind : uint8_t { kCsv, kJsonLines, kRows, kRowsWithImages, kImagePaths, kImageBytes };

  Kind kind = Kind::kRows;
  std::string path;
  std::vector<std::string> columns;
  std::vector<DecimalMark> marks;   // Of each column; empty if all are points.
  std::vector<int64_t> block_rows;  // How many rows each block has.
  std::function<absl::Status(size_t block, const RowVisitor& visit)> read;
  std::vector<std::string> notes;
  CsvOptions saved_as;  // See RawData::saved_as.
  // What to tell the user who asks for a column that is not there, if the header is in doubt.
  std::string header_advice;
  // Whether the header shows that a space follows each delimiter, and so is no part of a cell.
  bool is_spaced = false;
  // For a folder of images, why its subfolders cannot be its classes; OK if they can.
  absl::Status label_fault;
  bool has_masks = false;              // Its labels are the paths of masks, and not subfolders.
  std::optional<int64_t> most_pixels;  // In each image, if that is fewer than the usual limit.
  std::shared_ptr<const ColumnIndex> column_index;  // Joined makes it.
  // Watches the image files that the rows name.
  std::shared_ptr<ChangeWatch> images = std::make_shared<ChangeWatch>();
};

// The rows of several sources, or a selection of them. A selection shares the sources.
struct RowSet {
  struct Block {
    size_t source = 0;
    size_t index = 0;       // The block's number in that source.
    int64_t first_row = 0;  // Among all rows of all sources.
    int64_t rows = 0;       // How many of its rows are chosen.
  };

  std::vector<std::shared_ptr<const RowSource>> sources;
  FileSystem* files = nullptr;
  std::vector<std::string> columns;
  std::shared_ptr<const ColumnIndex> column_index;
  std::vector<std::string> notes;
  CsvOptions saved_as;
  std::vector<Block> blocks;
  int64_t row_count = 0;
  // A flag for each row of all sources; empty if all are chosen.
  std::vector<bool> chosen;
};

// All rows of the sources. The first gives the columns. Later JSON Lines files may add more, since
// JSON leaves empty values out.
std::shared_ptr<RowSet> Joined(std::vector<RowSource> sources, FileSystem& files);

// The images anywhere below `folder`. The readers of tables are in tables/table_formats.h.
absl::StatusOr<RowSource> OpenImageFolder(const std::string& folder, const RawDataOptions& options);
// These images, each labelled with the name of its own folder.
RowSource ImageFiles(const std::vector<std::string>& paths);
// A source with one block, which is held in memory.
RowSource HeldRows(RowSource::Kind kind, std::vector<std::string> columns,
                   std::vector<std::vector<std::string>> rows);

// The error for a column that is not among `columns`, which were read from `source`.
absl::Status NoColumn(const RowSource& source, const std::vector<std::string>& columns,
                      const std::string& name);

}  // namespace scull
