// Opens a CSV file as a RowSource. One scan checks the rows, divides them into blocks and works out
// each column's decimal mark; a block is parsed again whenever it is read.
#include <algorithm>

#include "scull/io/bytes/errors.h"
#include "scull/io/data/rows/row_source.h"
#include "scull/io/data/tables/csv_header.h"

namespace scull {
namespace {

bool IsBlank(std::string_view cell) { return Trimmed(cell).empty(); }

struct CsvFile {
  struct Block {
    TextFile::Span span;
    int64_t line = 0;
  };

  // Visits the rows in `text`, with the cells of the columns that have names. Moves `line` on, and
  // returns how much was consumed.
  absl::StatusOr<size_t> Parse(std::string_view text, bool is_last, int64_t& line,
                               const RowVisitor& visit) const {
    CsvParser parser(text, is_last, header.dialect, line);
    for (;;) {
      const bool is_quoted = text.substr(parser.consumed()).starts_with('"');
      const absl::StatusOr<bool> more = parser.Next();
      if (!more.ok()) return WithContext(more.status(), Text(file.path(), ":", parser.line()));
      if (!*more) break;
      std::vector<std::string_view>& cells = parser.cells();
      const size_t width = header.names.size();
      // With one column, "" is how an empty cell is told from a blank line.
      if (std::ranges::all_of(cells, IsBlank) && !(width == 1 && is_quoted)) continue;
      if (RepeatsHeader(cells)) continue;  // Files that were joined repeat it.
      while (cells.size() > width && IsBlank(cells.back())) cells.pop_back();
      if (cells.size() != width) {
        return Damaged(
            file.path(), ":", parser.line(), ": the row has ", cells.size(),
            " cells, but the header has ", width,
            cells.size() > width ? "; a cell that holds the delimiter needs quotes" : "");
      }
      size_t kept = 0;
      for (size_t i = 0; i < width; ++i) {
        if (!header.names[i].empty()) cells[kept++] = cells[i];
      }
      SCULL_RETURN_IF_ERROR(visit(parser.line(), Cells(cells).first(kept)));
    }
    line = parser.next_line();
    return parser.consumed();
  }

  bool RepeatsHeader(Cells cells) const {
    return header.names.size() > 1 && cells.size() >= header.names.size() &&
           std::ranges::equal(cells.first(header.names.size()), header.names, {}, Trimmed);
  }

  TextFile file;
  CsvHeader header;
  std::vector<Block> blocks;
};

// The decimal mark of each column. Unless the user has given one, a column's own cells decide, then
// the whole file's, and then the habits that go with its delimiter.
std::vector<DecimalMark> MarksOf(const std::vector<DecimalEvidence>& columns, char delimiter,
                                 const std::string& given) {
  if (!given.empty())
    return std::vector(columns.size(), given == "," ? DecimalMark::kComma : DecimalMark::kPoint);
  DecimalEvidence all;
  for (const DecimalEvidence& column : columns) all.Add(column);
  std::vector<DecimalMark> marks;
  for (const DecimalEvidence& column : columns) {
    const bool is_unsure = delimiter == ';' || (delimiter != ',' && column.has_unsure_comma());
    const DecimalMark habit = is_unsure ? DecimalMark::kUnsure : DecimalMark::kPoint;
    marks.push_back(column.Mark(all.Mark(habit)));
  }
  return marks;
}

}  // namespace

absl::StatusOr<RowSource> OpenCsv(const std::string& path, const RawDataOptions& options) {
  SCULL_ASSIGN_OR_RETURN(TextFile file, TextFile::Open(path, options.csv.encoding, *options.files));
  SCULL_ASSIGN_OR_RETURN(CsvHeader header, ReadCsvHeader(file, options));
  RowSource source{.kind = RowSource::Kind::kCsv, .path = path, .columns = header.names};
  if (const size_t unnamed = std::erase(source.columns, ""); unnamed > 0)
    source.notes.push_back(Text(path, " without the columns that have no name (", unnamed, ")"));
  if (header.title_lines > 0)
    source.notes.push_back(Text("line ", header.rows_line - 1, " of ", path, " as the header"));
  if (file.is_guessed())
    source.notes.push_back(Text(path, " as Windows-1252, since it is not UTF-8; see csv.encoding"));

  CsvFile csv{std::move(file), std::move(header)};
  std::vector<DecimalEvidence> evidence(source.columns.size());
  int64_t line = csv.header.rows_line, block_line = line, rows = 0;
  const RowVisitor count = [&](int64_t, Cells cells) {
    ++rows;
    for (size_t i = 0; i < cells.size(); ++i) evidence[i].Add(cells[i]);
    return absl::OkStatus();
  };
  const absl::Status scanned = csv.file.Scan(
      csv.header.rows_offset,
      [&](std::string_view text, bool is_last) { return csv.Parse(text, is_last, line, count); },
      [&](TextFile::Span span) {
        csv.blocks.push_back({span, std::exchange(block_line, line)});
        source.block_rows.push_back(std::exchange(rows, 0));
      });
  if (absl::IsOutOfRange(scanned))
    return Damaged(path, ":", line, ": ", scanned.message(), "; is a quotation mark left open?");
  SCULL_RETURN_IF_ERROR(scanned);

  source.marks = MarksOf(evidence, csv.header.dialect.delimiter, options.csv.decimal);
  source.read = [csv = std::move(csv)](size_t block, const RowVisitor& visit) -> absl::Status {
    SCULL_ASSIGN_OR_RETURN(const std::string text, csv.file.Read(csv.blocks[block].span));
    int64_t first_line = csv.blocks[block].line;
    return csv.Parse(text, /*is_last=*/true, first_line, visit).status();
  };
  return source;
}

}  // namespace scull
