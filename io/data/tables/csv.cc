// Opens a CSV file as a RowSource. The first records give its delimiter and its header. One scan
// then checks the rows, finds the notes below them, divides them into blocks and works out each
// column's decimal mark; a block is parsed again whenever it is read.
#include <algorithm>

#include "scull/io/bytes/errors.h"
#include "scull/io/data/tables/blocks.h"
#include "scull/io/data/tables/csv_header.h"
#include "scull/io/data/tables/margins.h"
#include "scull/io/data/tables/table_formats.h"

namespace scull {
namespace {

// More lines than this below the last row are not taken for notes.
constexpr int64_t kMaxNoteLines = 100;

bool IsBlank(std::string_view cell) { return Trimmed(cell).empty(); }

struct Record {
  TextPlace place;
  std::vector<std::string_view>& cells;
  bool follows_blank = false;
};

struct CsvFile {
  using Visitor = std::function<absl::Status(const Record& record)>;

  size_t width() const { return header.names.size(); }

  // Visits the records in `text`, but for those that are blank or repeat the header. The text
  // starts at `place`, which is moved past the whole records.
  absl::Status Parse(std::string_view text, bool is_last, TextPlace& place,
                     const Visitor& visit) const {
    const uint64_t start = place.offset;
    CsvParser parser(text, is_last, header.dialect, place.line);
    for (bool follows_blank = false;; place = {start + parser.consumed(), parser.next_line()}) {
      const bool is_quoted = text.substr(parser.consumed()).starts_with('"');
      const absl::StatusOr<bool> more = parser.Next();
      if (!more.ok()) return Damaged(file.name(), ":", place.line, ": ", more.status().message());
      if (!*more) return {};
      std::vector<std::string_view>& cells = parser.cells();
      // With one column, "" is how an empty cell is told from a blank line.
      const bool is_blank = std::ranges::all_of(cells, IsBlank) && !(width() == 1 && is_quoted);
      if (kind == CsvKind::kExact || (!is_blank && !RepeatsHeader(cells)))
        SCULL_RETURN_IF_ERROR(visit({place, cells, follows_blank}));
      follows_blank = is_blank;
    }
  }

  // Files that were joined repeat the header.
  bool RepeatsHeader(Cells cells) const {
    return width() > 1 && cells.size() >= width() &&
           std::ranges::equal(cells.first(width()), header.spelled, {}, Trimmed);
  }

  // Whether the record has text to the right of the last column that has a name.
  bool Overflows(Cells cells) const {
    return cells.size() > width() && !std::ranges::all_of(cells.subspan(width()), IsBlank);
  }

  bool CanBeRow(Cells cells) const {
    if (kind == CsvKind::kSheet) return true;
    return cells.size() >= width() && (cells.size() <= header.full_width || !Overflows(cells));
  }

  absl::Status WrongWidth(const Record& record) const {
    const bool is_long = record.cells.size() > width();
    const char* remedy = is_long ? "; a cell that holds the delimiter needs quotes" : "";
    return Damaged(file.name(), ":", record.place.line, ": the row has ", record.cells.size(),
                   " cells, but the header has ", is_long ? header.full_width : width(),
                   header.advice.empty() ? remedy : header.advice);
  }

  // Leaves a row with one cell for each column that has a name.
  void KeepNamedCells(std::vector<std::string_view>& cells) const {
    cells.resize(width());
    size_t kept = 0;
    for (size_t i = 0; i < width(); ++i) {
      if (!header.names[i].empty()) cells[kept++] = cells[i];
    }
    cells.resize(kept);
  }

  absl::Status ReadBlock(size_t block, const RowVisitor& visit) const {
    TextPlace start = blocks[block].start;
    SCULL_ASSIGN_OR_RETURN(const std::string text, file.Read(start.offset, blocks[block].size));
    return Parse(text, /*is_last=*/true, start, [&](const Record& record) {
      if (!CanBeRow(record.cells)) return WrongWidth(record);
      KeepNamedCells(record.cells);
      // The rows of a format that has no header line are counted from the first.
      return visit(record.place.line - (kind == CsvKind::kExact ? 1 : 0), record.cells);
    });
  }

  TextFile file;
  CsvKind kind;
  CsvHeader header;
  std::vector<TextBlock> blocks;
};

// The one scan of a file's records.
class CsvScan {
 public:
  CsvScan(const CsvFile& csv, size_t columns, bool continues_old_run)
      : csv_(csv),
        finds_notes_(csv.kind != CsvKind::kExact && !continues_old_run),
        cutter_(continues_old_run),
        evidence_(columns) {}

  absl::Status Run() {
    return csv_.file.Scan(csv_.header.rows, [this](std::string_view text, bool is_last,
                                                   TextPlace& place) {
      cutter_.StartPiece(place);
      return csv_.Parse(text, is_last, place, [this](const Record& record) { return Add(record); });
    });
  }

  std::vector<TextBlock> Blocks() const {
    return notes_ ? cutter_.Blocks(notes_->start.offset, notes_->rows_before)
                  : cutter_.Blocks(csv_.file.size(), cutter_.rows());
  }

  const std::vector<DecimalEvidence>& evidence() const { return evidence_; }

  // Tells the user what was left out.
  void Report(std::vector<std::string>& notes) const {
    const std::string& name = csv_.file.name();
    if (overflowing_rows_ > 0) {
      notes.push_back(Text(name, " without the cells to the right of its last named column (in ",
                           overflowing_rows_, " of its rows, such as line ", first_overflow_, ")"));
    }
    if (notes_) {
      notes.push_back(Text(name, " without the notes from line ", notes_->start.line, " on (",
                           notes_->lines, "), which start ", notes_->first_text));
    }
  }

 private:
  // Records that are notes if the file ends before another row. Until then they count as rows.
  struct Notes {
    TextPlace start;
    int64_t rows_before = 0;
    std::string first_text;
    int64_t lines = 0;
    absl::Status fault;  // Why they cannot be rows.
  };

  bool IsNote(const Record& record) const {
    if (!finds_notes_ || cutter_.rows() == 0) return false;
    if (notes_ && notes_->lines == kMaxNoteLines) return false;
    // With one column, any line is a row.
    if (csv_.width() == 1 && !notes_) return IsCodeFence(record.cells[0]);
    return MayBeNote(record.cells, {.has_wrong_width = !csv_.CanBeRow(record.cells),
                                    .follows_blank = record.follows_blank,
                                    .follows_note = notes_.has_value(),
                                    .rows_start_with_words = csv_.header.rows_start_with_words});
  }

  absl::Status Add(const Record& record) {
    std::vector<std::string_view>& cells = record.cells;
    const absl::Status fault = csv_.CanBeRow(cells) ? absl::OkStatus() : csv_.WrongWidth(record);
    if (IsNote(record)) {
      if (!notes_)
        notes_ =
            Notes{record.place, cutter_.rows(), Quoted(*std::ranges::find_if_not(cells, IsBlank))};
      ++notes_->lines;
      notes_->fault.Update(fault);
    } else {
      if (notes_) SCULL_RETURN_IF_ERROR(notes_->fault);
      notes_.reset();
      SCULL_RETURN_IF_ERROR(fault);
      if (csv_.Overflows(cells) && overflowing_rows_++ == 0) first_overflow_ = record.place.line;
    }
    csv_.KeepNamedCells(cells);
    uint64_t long_bytes = 0;
    for (size_t i = 0; i < cells.size(); ++i) {
      if (!notes_) evidence_[i].Add(cells[i]);
      long_bytes += LongBytes(cells[i]);
    }
    cutter_.AddRow(record.place, cells.size(), long_bytes);
    return {};
  }

  const CsvFile& csv_;
  const bool finds_notes_;
  BlockCutter cutter_;
  std::vector<DecimalEvidence> evidence_;
  std::optional<Notes> notes_;
  int64_t overflowing_rows_ = 0;
  int64_t first_overflow_ = 0;  // A line.
};

// kUnsure if `decimal` is empty.
DecimalMark MarkNamed(const std::string& decimal) {
  if (decimal.empty()) return DecimalMark::kUnsure;
  return decimal == "," ? DecimalMark::kComma : DecimalMark::kPoint;
}

// Sets the decimal mark of each column. Unless the user has given one, a column's own cells decide,
// then the whole file's, then the training data's, and then the habits that go with the delimiter.
void SettleMarks(const std::vector<DecimalEvidence>& columns, char delimiter,
                 const RawDataOptions& options, RowSource& source) {
  if (!options.csv.decimal.empty()) {
    source.marks.assign(columns.size(), MarkNamed(options.csv.decimal));
    return;
  }
  DecimalEvidence all;
  for (const DecimalEvidence& column : columns) all.Add(column);
  // A file with another delimiter was saved in another way, so the training data's mark is no
  // guide.
  const bool is_as_trained = options.trained && options.trained->delimiter == Text(delimiter);
  const DecimalMark trained = MarkNamed(is_as_trained ? options.trained->decimal : "");
  const DecimalMark of_file = all.Mark(trained);
  const bool conflicts = trained != DecimalMark::kUnsure && of_file != trained;
  if (of_file != DecimalMark::kUnsure)
    source.saved_as.decimal = std::string(1, of_file == DecimalMark::kComma ? ',' : '.');
  for (const DecimalEvidence& column : columns) {
    const bool has_no_habit = delimiter == ';' || (delimiter != ',' && column.has_unsure_comma());
    DecimalMark otherwise = of_file;
    if (of_file == DecimalMark::kUnsure && !has_no_habit) otherwise = DecimalMark::kPoint;
    if (conflicts) otherwise = DecimalMark::kUnsure;
    source.marks.push_back(column.Mark(otherwise));
  }
}

// `has_fractions` is as for OpenSheetCsv.
absl::StatusOr<RowSource> OpenText(const TextFile& file, CsvKind kind,
                                   const RawDataOptions& options,
                                   const std::vector<bool>& has_fractions) {
  CsvFile csv{file, kind};
  SCULL_ASSIGN_OR_RETURN(csv.header, ReadCsvHeader(file, kind, options));
  const CsvHeader& header = csv.header;
  RowSource source{.kind = RowSource::Kind::kCsv,
                   .path = file.name(),
                   .columns = header.names,
                   .notes = file.notes(),
                   .saved_as = options.csv,
                   .header_advice = header.advice,
                   .is_spaced = header.is_spaced};
  if (const size_t unnamed = std::erase(source.columns, ""); unnamed > 0)
    source.notes.push_back(
        Text(file.name(), " without the columns that have no name (", unnamed, ")"));
  source.notes.insert(source.notes.end(), header.notes.begin(), header.notes.end());
  source.saved_as.encoding = file.unmarked_encoding();
  if (kind == CsvKind::kUsersFile) source.saved_as.delimiter = header.dialect.delimiter;

  CsvScan scan(csv, source.columns.size(), options.continues_old_run);
  SCULL_RETURN_IF_ERROR(scan.Run());
  scan.Report(source.notes);
  csv.blocks = scan.Blocks();
  source.block_rows = RowCounts(csv.blocks);
  if (kind != CsvKind::kExact)
    SettleMarks(scan.evidence(), header.dialect.delimiter, options, source);
  for (size_t i = 0, column = 0; i < std::min(csv.width(), has_fractions.size()); ++i) {
    if (has_fractions[i] && !header.names[i].empty()) source.marks[column] = DecimalMark::kPoint;
    if (!header.names[i].empty()) ++column;
  }
  source.read = std::bind_front(&CsvFile::ReadBlock, std::move(csv));
  return source;
}

}  // namespace

absl::StatusOr<RowSource> OpenCsv(const TextFile& file, const RawDataOptions& options) {
  return OpenText(file, CsvKind::kUsersFile, options, {});
}

absl::StatusOr<RowSource> OpenSheetCsv(const TableFile& file, const RawDataOptions& options,
                                       const std::vector<bool>& has_fractions) {
  return OpenText(TextFile(file), CsvKind::kSheet, options, has_fractions);
}

absl::StatusOr<RowSource> OpenExactCsv(const TableFile& file) {
  return OpenText(TextFile(file), CsvKind::kExact, {}, {});
}

}  // namespace scull
