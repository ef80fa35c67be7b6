// Opens a CSV file as a RowSource. The first records give its delimiter and its header. One scan
// then checks the rows, divides them into blocks and works out each column's decimal mark; a block
// is parsed again whenever it is read.
#include <algorithm>
#include <set>

#include "scull/io/bytes/errors.h"
#include "scull/io/data/rows/row_source.h"
#include "scull/io/data/tables/csv_parser.h"
#include "scull/io/data/tables/text_file.h"

namespace scull {
namespace {

constexpr size_t kSampleRecords = 100;
constexpr uint64_t kSampleBytes = uint64_t{4} << 20;

struct Record {
  std::vector<std::string> cells;  // Trimmed.
  size_t filled = 0;               // How many cells are not empty.
  int64_t line = 0, next_line = 0;
  size_t end = 0;
};

// The first records that are not blank, as one delimiter splits them.
struct Sample {
  CsvDialect dialect;
  std::vector<Record> records;
  absl::Status status;
  size_t header = 0;  // An index into `records`.
  bool has_known_column = false;

  // The best sample has the known column in its header, and then the most records that are as wide
  // as the header.
  auto Merit() const {
    const size_t width = records.empty() ? 0 : records[header].cells.size();
    const auto agreeing = std::ranges::count_if(
        records, [&](const Record& record) { return width > 1 && record.cells.size() == width; });
    return std::tuple(has_known_column, agreeing, width);
  }
};

Sample SampleOf(std::string_view text, bool is_last, CsvDialect dialect, int64_t first_line) {
  Sample sample{dialect};
  CsvParser parser(text, is_last, dialect, 1);
  while (sample.records.size() < kSampleRecords) {
    const absl::StatusOr<bool> more = parser.Next();
    sample.status = WithContext(more.status(), Text(parser.line()));
    if (!more.value_or(false)) break;
    Record record{.line = parser.line(), .next_line = parser.next_line(), .end = parser.consumed()};
    for (const std::string_view cell : parser.cells()) record.cells.push_back(CategoryOf(cell));
    record.filled = record.cells.size() - std::ranges::count(record.cells, "");
    if (record.filled > 0 && record.line >= first_line) sample.records.push_back(std::move(record));
  }
  return sample;
}

// The header is the first record that has the known column, or else the first that is about as full
// as most records are. A title has fewer cells with text than the table below it.
void FindHeader(Sample& sample, const RawDataOptions& options) {
  const std::vector<Record>& records = sample.records;
  if (records.empty()) return;
  std::vector<size_t> counts;
  for (const Record& record : records) counts.push_back(record.filled);
  std::ranges::sort(counts);
  const size_t usual = counts[counts.size() / 2];
  const auto is_wide = [&](const Record& record) {
    return record.filled + (usual > 3 ? 1 : 0) >= usual;
  };
  const auto is_known = [&](const Record& record) {
    return !options.known_column.empty() && FindColumn(record.cells, options.known_column) >= 0;
  };
  auto header = std::ranges::find_if(
      records, [&](const Record& record) { return is_known(record) && is_wide(record); });
  if (header == records.end()) header = std::ranges::find_if(records, is_known);
  if (header == records.end()) header = std::ranges::find_if(records, is_wide);
  if (options.csv.header_line > 0) header = records.begin();
  sample.header = header - records.begin();
  sample.has_known_column = is_known(*header);
}

absl::Status CheckOptions(const CsvOptions& csv) {
  if (csv.delimiter.size() > 1 || csv.delimiter.find_first_of("\"\r\n") == 0)
    return InvalidArgument("csv.delimiter is '", csv.delimiter, "', expected one character");
  if (!csv.decimal.empty() && csv.decimal != "." && csv.decimal != ",")
    return InvalidArgument("csv.decimal is '", csv.decimal, "', expected '.' or ','");
  return {};
}

struct CsvHeader {
  CsvDialect dialect;
  // The columns' names. Some may be empty, but the last is not.
  std::vector<std::string> names;
  // Where the rows start.
  uint64_t rows_offset = 0;
  int64_t rows_line = 0;
  // How many records with text stand above the header.
  int64_t title_lines = 0;
};

// Finds the delimiter and the header, which may stand below a title. It tries each usual delimiter
// on the first records, and takes the one that splits them most evenly.
absl::StatusOr<CsvHeader> ReadCsvHeader(const TextFile& file, const RawDataOptions& options) {
  SCULL_RETURN_IF_ERROR(CheckOptions(options.csv));
  SCULL_ASSIGN_OR_RETURN(const std::string text, file.Read({file.start(), kSampleBytes}));
  const bool is_last = file.start() + file.StoredSize(text) == file.size();
  std::string delimiters = options.csv.delimiter;
  int64_t first_line = options.csv.header_line;
  if (text.starts_with("sep=") && text.find_first_of("\r\n") == 5) {  // Excel's own hint.
    if (delimiters.empty()) delimiters = text.substr(4, 1);
    first_line = std::max<int64_t>(first_line, 2);
  }
  std::optional<Sample> best;
  for (const char delimiter : delimiters.empty() ? std::string(",;\t|") : delimiters) {
    Sample sample = SampleOf(text, is_last, {delimiter, options.csv.quotes}, first_line);
    FindHeader(sample, options);
    if (!best || sample.Merit() > best->Merit()) best = std::move(sample);
  }
  if (best->records.empty()) {
    if (!best->status.ok()) return Damaged(file.path(), ":", best->status.message());
    return Damaged(file.path(), is_last ? " is empty" : " has no header in its first 4 MiB");
  }

  const Record& record = best->records[best->header];
  CsvHeader header{best->dialect, record.cells,
                   file.start() + file.StoredSize(text.substr(0, record.end)), record.next_line,
                   static_cast<int64_t>(best->header)};
  while (header.names.back().empty()) header.names.pop_back();
  std::set<std::string> seen;
  for (const std::string& name : header.names) {
    if (name.empty() || seen.insert(name).second) continue;
    return Damaged(file.path(), ":", record.line, ": two columns are named ", Quoted(name),
                   ParseNumber(name, DecimalMark::kPoint) ? "; the file needs a header" : "");
  }
  return header;
}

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
