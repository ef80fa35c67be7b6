// Splits CSV text into records, and each record into cells. It can stop at the end of a piece of a
// file, and says how much of the piece was whole records.
#pragma once

#include <cstdint>
#include <deque>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "scull/framework/status.h"

namespace scull {

struct CsvDialect {
  char delimiter = ',';
  bool quotes = true;
  // How many cells a row has, or 0 if that is not known. With tabs, it tells a stray quotation mark
  // from one that opens a cell.
  size_t width = 0;
  // Whether a record counts as one line even if its cells hold line breaks, as a sheet's row does.
  bool counts_records = false;
};

// Lines end in LF, CRLF or CR. The text must outlive the parser.
class CsvParser {
 public:
  // Unless `is_last`, the text may end inside a record. `line` is that of its start.
  CsvParser(std::string_view text, bool is_last, CsvDialect dialect, int64_t line)
      : text_(text), is_last_(is_last), dialect_(dialect), next_line_(line) {}

  // Reads the next record. Returns false if no whole record is left. An error does not name the
  // line, and is OutOfRange if the record has too many cells.
  absl::StatusOr<bool> Next();

  // Valid until the next call.
  std::vector<std::string_view>& cells() { return cells_; }
  // The line on which the record starts.
  int64_t line() const { return line_; }
  // The offset and the line of the text after the record.
  size_t consumed() const { return consumed_; }
  int64_t next_line() const { return next_line_; }

 private:
  bool EndsCell(size_t at) const;
  // Whether each line from the record's start to the one that holds `close` is a whole row when
  // quotation marks are ignored. No value if the text ends before that is known.
  std::optional<bool> SpansWholeRows(size_t close) const;
  // Each adds the cell that starts at `at`, and returns where it ends; npos if the text ends first.
  absl::StatusOr<size_t> ReadCell(size_t at);
  size_t ReadPlainCell(size_t at);

  std::string_view text_;
  bool is_last_;
  CsvDialect dialect_;
  size_t consumed_ = 0;
  int64_t line_ = 0;
  int64_t next_line_;
  int64_t inner_lines_ = 0;  // Line breaks inside the record's quoted cells.
  std::vector<std::string_view> cells_;
  std::deque<std::string> unescaped_;  // Holds the cells that are not just a part of the text.
};

}  // namespace scull
