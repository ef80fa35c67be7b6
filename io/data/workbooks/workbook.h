// A Workbook reads the sheets of an .xlsx file, and gives each cell as the text that a CSV file
// would have for it.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "scull/io/data/workbooks/number_formats.h"
#include "scull/io/data/workbooks/package.h"

namespace scull {

struct SheetCell {
  int64_t row = 0;    // From 1, as a spreadsheet shows it.
  size_t column = 0;  // From 0.
  std::string_view text;
  bool is_number = false;  // Whether the workbook stores it as one, and not as text.
};

// Errors leave it to the caller to name the workbook. Not thread-safe.
class Workbook {
 public:
  struct Sheet {
    std::string name;
    std::string part;
    bool is_hidden = false;
  };
  using CellVisitor = std::function<absl::Status(const SheetCell& cell)>;

  // `file` must outlive the workbook.
  static absl::StatusOr<Workbook> Open(const ReadableFile& file);

  // Those that hold cells, and not just a chart.
  const std::vector<Sheet>& sheets() const { return sheets_; }
  // Visits the cells that are not empty, row by row and from left to right. A formula gives the
  // value that was saved with it.
  absl::Status ReadCells(const Sheet& sheet, const CellVisitor& visit);

 private:
  class SheetReader;

  explicit Workbook(Package package) : package_(std::move(package)) {}

  absl::Status ReadContents(const std::string& part);
  absl::Status ReadSharedStrings(const std::string& part);
  absl::Status ReadStyles(const std::string& part);

  Package package_;
  std::vector<Sheet> sheets_;
  bool counts_from_1904_ = false;
  std::vector<NumberFormat> formats_;  // Of each style.
  // Cells name their text by its number i. It is strings_[string_ends_[i], string_ends_[i + 1]).
  std::string strings_;
  std::vector<size_t> string_ends_ = {0};
};

}  // namespace scull
