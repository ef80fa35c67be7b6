#include "scull/io/data/tables/csv_header.h"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "scull/io/bytes/errors.h"
#include "scull/io/data/rows/row_source.h"
#include "scull/io/data/tables/margins.h"

namespace scull {
namespace {

constexpr size_t kSampleRecords = 100;
constexpr uint64_t kSampleBytes = uint64_t{4} << 20;

struct SampledRecord {
  std::vector<std::string> cells;  // Trimmed.
  size_t filled = 0;               // How many cells are not empty.
  bool is_spaced = false;          // Whether a space follows each delimiter.
  TextPlace start, end;
};

// The first records that are not blank, as one dialect splits them.
struct DialectSample {
  size_t width() const { return records.empty() ? 0 : records[header].cells.size(); }

  // The best sample has the known column in its header, and then the most records that are as wide
  // as the header.
  auto Merit() const {
    const auto agreeing = std::ranges::count_if(records, [&](const SampledRecord& record) {
      return width() > 1 && record.cells.size() == width();
    });
    return std::tuple(has_known_column, agreeing, width());
  }

  // The cells of each record from that one on.
  SampleRows RowsFrom(size_t first) const {
    SampleRows rows;
    for (size_t i = first; i < records.size(); ++i) rows.push_back(records[i].cells);
    return rows;
  }

  CsvDialect dialect;
  std::vector<SampledRecord> records;
  absl::Status status;
  size_t header = 0;  // An index into `records`.
  bool has_known_column = false;
};

absl::Status CheckCsvOptions(const CsvOptions& csv) {
  if (csv.delimiter.size() > 1 || csv.delimiter.find_first_of("\"\r\n") == 0)
    return InvalidArgument("csv.delimiter is '", csv.delimiter, "', expected one character");
  if (!csv.decimal.empty() && csv.decimal != "." && csv.decimal != ",")
    return InvalidArgument("csv.decimal is '", csv.decimal, "', expected '.' or ','");
  return {};
}

// A later column with a name that is taken gets a number: score, score_2, score_3.
std::vector<std::string> Numbered(std::vector<std::string> names) {
  std::unordered_set<std::string> taken(names.begin(), names.end());
  std::unordered_map<std::string, int> last_number;
  for (std::string& name : names) {
    int& number = last_number[name];
    if (name.empty() || ++number == 1) continue;
    while (!taken.insert(Text(name, "_", number)).second) ++number;
    name = Text(name, "_", number);
  }
  return names;
}

// One call of ReadCsvHeader.
class HeaderSearch {
 public:
  HeaderSearch(const TextFile& file, std::string text, CsvKind kind, const RawDataOptions& options)
      : file_(file),
        text_(std::move(text)),
        kind_(kind),
        options_(options),
        trained_(options.trained.value_or(CsvOptions())) {}

  absl::StatusOr<CsvHeader> Run() {
    SCULL_ASSIGN_OR_RETURN(sample_, BestSample());
    header_.dialect = sample_.dialect;
    // A file that names the known column has a header, even if the training file had none.
    const bool takes_trained_names = !trained_.header.empty() && !sample_.has_known_column;
    if (!options_.csv.header.empty()) {
      SCULL_RETURN_IF_ERROR(TakeNames(options_.csv));
    } else if (takes_trained_names) {
      SCULL_RETURN_IF_ERROR(TakeNames(trained_));
    } else {
      SCULL_RETURN_IF_ERROR(TakeHeader());
    }
    SCULL_RETURN_IF_ERROR(SettleNames());
    if (!options_.continues_old_run) header_.dialect.width = header_.full_width;
    header_.rows_start_with_words =
        StartWithWords(sample_.RowsFrom(first_row_), header_.full_width);
    return std::move(header_);
  }

 private:
  bool is_whole_file() const { return file_.start() + text_.size() == file_.size(); }

  bool HasKnownColumn(const SampledRecord& record) const {
    return !options_.known_column.empty() && FindColumn(record.cells, options_.known_column) >= 0;
  }

  // `header_line` is 0 if the header is to be found.
  DialectSample SampleOf(CsvDialect dialect, int64_t header_line) const {
    const int64_t first_line = std::max<int64_t>(header_line, has_delimiter_line() ? 2 : 1);
    DialectSample sample{dialect};
    CsvParser parser(text_, is_whole_file(), dialect, 1);
    while (sample.records.size() < kSampleRecords) {
      const uint64_t offset = file_.start() + parser.consumed();
      const absl::StatusOr<bool> more = parser.Next();
      sample.status = WithContext(more.status(), Text(parser.line()));
      if (!more.value_or(false)) break;
      if (parser.line() < first_line || IsCodeFence(parser.cells()[0])) continue;
      SampledRecord record{.start = {offset, parser.line()},
                           .end = {file_.start() + parser.consumed(), parser.next_line()}};
      for (const std::string_view cell : parser.cells()) record.cells.push_back(CategoryOf(cell));
      record.is_spaced = record.cells.size() > 1 &&
                         std::all_of(parser.cells().begin() + 1, parser.cells().end(),
                                     [](std::string_view cell) { return cell.starts_with(' '); });
      record.filled = record.cells.size() - std::ranges::count(record.cells, "");
      if (record.filled > 0) sample.records.push_back(std::move(record));
    }
    if (sample.records.empty()) return sample;
    if (header_line == 0) sample.header = FindHeader(sample.records);
    sample.has_known_column = HasKnownColumn(sample.records[sample.header]);
    return sample;
  }

  // The header is the first record that has the known column, or else the first that is about as
  // full as most records are. A title has fewer cells with text than the table below it.
  size_t FindHeader(const std::vector<SampledRecord>& records) const {
    std::vector<size_t> counts;
    for (const SampledRecord& record : records) counts.push_back(record.filled);
    std::ranges::sort(counts);
    const size_t usual = counts[counts.size() / 2];
    const auto is_wide = [&](const SampledRecord& record) {
      return record.filled + (usual > 3 ? 1 : 0) >= usual;
    };
    const auto is_known = [&](const SampledRecord& record) { return HasKnownColumn(record); };
    auto header = std::ranges::find_if(
        records, [&](const SampledRecord& record) { return is_wide(record) && is_known(record); });
    if (header == records.end()) header = std::ranges::find_if(records, is_known);
    if (header == records.end()) header = std::ranges::find_if(records, is_wide);
    return header - records.begin();
  }

  // Excel takes the delimiter from a first line such as "sep=;".
  bool has_delimiter_line() const {
    return kind_ == CsvKind::kUsersFile && text_.starts_with("sep=") &&
           text_.find_first_of("\r\n") == 5;
  }

  // The dialects to try. Of two that fit equally well, the earlier is taken.
  std::vector<CsvDialect> Dialects() const {
    if (kind_ != CsvKind::kUsersFile) return {{.counts_records = true}};
    const CsvOptions& csv = options_.csv;
    std::string delimiters = csv.delimiter;
    if (delimiters.empty() && has_delimiter_line()) delimiters = text_.substr(4, 1);
    if (delimiters.empty()) delimiters = trained_.delimiter + ",;\t|";
    std::vector<CsvDialect> dialects;
    if (!csv.quotes.has_value() && trained_.quotes == false &&
        delimiters.starts_with(trained_.delimiter))
      dialects.push_back({delimiters[0], false});
    for (const char delimiter : delimiters)
      dialects.push_back({delimiter, csv.quotes.value_or(true)});
    return dialects;
  }

  absl::StatusOr<DialectSample> BestSample() const {
    const int64_t header_line = kind_ == CsvKind::kExact ? 1 : options_.csv.header_line;
    const std::vector<CsvDialect> dialects = Dialects();
    if (header_line == 0 && trained_.header_line > 0) {
      DialectSample as_trained = SampleOf(dialects[0], trained_.header_line);
      if (as_trained.has_known_column) return as_trained;
    }
    std::optional<DialectSample> best;
    absl::Status too_wide;
    for (const CsvDialect& dialect : dialects) {
      DialectSample sample = SampleOf(dialect, header_line);
      if (absl::IsOutOfRange(sample.status)) too_wide = sample.status;
      if (!best || sample.Merit() > best->Merit()) best = std::move(sample);
    }
    // Any other delimiter reads a row that is too wide as one enormous cell.
    if (!too_wide.ok() && best->width() <= 1) return Damaged(file_.name(), ":", too_wide.message());
    if (!best->records.empty()) return *std::move(best);
    if (!best->status.ok()) return Damaged(file_.name(), ":", best->status.message());
    return Damaged(file_.name(),
                   is_whole_file() ? " is empty" : " has no header in its first 4 MiB");
  }

  // Takes the columns' names from the sample's header.
  absl::Status TakeHeader() {
    const SampledRecord& record = sample_.records[sample_.header];
    header_.spelled = record.cells;
    header_.is_spaced = record.is_spaced;
    header_.rows = record.end;
    first_row_ = sample_.header + 1;
    if (kind_ == CsvKind::kExact) return {};
    const int64_t line = record.start.line;
    if (sample_.header > 0)
      header_.notes.push_back(Text("line ", line, " of ", file_.name(), " as the header"));
    if (options_.continues_old_run) return {};
    if (options_.csv.header_line == 0) SCULL_RETURN_IF_ERROR(JudgeHeader(record));
    // A rule may stand on either side of the units.
    while (first_row_ < std::min(sample_.records.size(), sample_.header + 3)) {
      const SampledRecord& next = sample_.records[first_row_];
      if (IsUnitsRow(next.cells, sample_.RowsFrom(first_row_ + 1))) {
        header_.notes.push_back(
            Text(file_.name(), " without line ", next.start.line, ", which holds units"));
      } else if (!IsRule(next.cells)) {
        break;
      }
      header_.rows = next.end;
      ++first_row_;
    }
    return {};
  }

  // Refuses a header that is plainly a row, and has advice ready for one that may be.
  absl::Status JudgeHeader(const SampledRecord& record) {
    const SampleRows below = sample_.RowsFrom(first_row_);
    if (!sample_.has_known_column) {
      if (MayBeRow(record.cells, below)) {
        header_.advice = "; if the file has no header, list its columns' names in csv.header";
      } else if (!options_.known_column.empty() && sample_.width() == 1 &&
                 sample_.records.size() == kSampleRecords) {
        header_.advice = Text("; if the header is below the first ", kSampleRecords,
                              " rows, set csv.header_line");
      }
      return {};
    }
    const int known = FindColumn(record.cells, options_.known_column);
    if (options_.trained || !IsPlainlyRow(record.cells, known, below)) return {};
    return Damaged(file_.name(), ":", record.start.line, ": this line looks like a row, with ",
                   Quoted(record.cells[known]),
                   " as a value; if the file has no header, list its columns' names in csv.header, "
                   "and otherwise set csv.header_line");
  }

  // Takes the columns' names from `csv.header`.
  absl::Status TakeNames(const CsvOptions& csv) {
    const std::vector<SampledRecord>& records = sample_.records;
    for (const std::string& name : csv.header) header_.spelled.push_back(CategoryOf(name));
    // Only a line with one cell can be told to be a title.
    auto first = std::ranges::find_if(records, [&](const SampledRecord& record) {
      return record.start.line >= csv.header_line &&
             (record.filled > 1 || record.cells.size() >= sample_.width());
    });
    if (first == records.end()) first = records.begin();
    size_t width = first->cells.size();
    if (width < header_.spelled.size() && !options_.optional_columns.empty()) {
      const ColumnIndex optional(options_.optional_columns);
      std::erase_if(header_.spelled,
                    [&](const std::string& name) { return optional.Find(name) >= 0; });
    }
    while (width > header_.spelled.size() && first->cells[width - 1].empty()) --width;
    if (width > header_.spelled.size() ||
        (width < header_.spelled.size() && kind_ != CsvKind::kSheet)) {
      return InvalidArgument(file_.name(), ":", first->start.line, ": the row has ", width,
                             " cells, but csv.header names ", csv.header.size(), " columns");
    }
    const bool is_header = csv.header_line > 0;
    header_.rows = is_header ? first->end : first->start;
    first_row_ = first - records.begin() + (is_header ? 1 : 0);
    if (!is_header && first != records.begin())
      header_.notes.push_back(Text(file_.name(), " from line ", first->start.line, " on"));
    return {};
  }

  absl::Status SettleNames() {
    std::vector<std::string>& spelled = header_.spelled;
    header_.full_width = spelled.size();
    while (!spelled.empty() && spelled.back().empty()) spelled.pop_back();
    if (spelled.empty()) return InvalidArgument(file_.name(), ": csv.header names no column");
    header_.names = Numbered(spelled);
    const std::string label = options_.trained ? "" : FoldedName(options_.known_column);
    std::vector<std::string> renamed;
    for (size_t i = 0; i < spelled.size(); ++i) {
      if (header_.names[i] == spelled[i]) continue;
      // The label's second column would otherwise be a feature that gives the answer away.
      if (FoldedName(spelled[i]) == label) {
        return Damaged(file_.name(), ":", sample_.records[sample_.header].start.line,
                       ": two columns are named ", Quoted(spelled[i]),
                       ", so either could be the label; rename one, or set csv.header");
      }
      renamed.push_back(Quoted(header_.names[i]));
    }
    if (!renamed.empty()) {
      header_.notes.push_back(
          Text(NameList(renamed), " for the columns of ", file_.name(), " that repeat a name"));
    }
    return {};
  }

  const TextFile& file_;
  const std::string text_;  // The start of the file.
  const CsvKind kind_;
  const RawDataOptions& options_;
  const CsvOptions trained_;
  DialectSample sample_;
  size_t first_row_ = 0;  // An index into the sample's records.
  CsvHeader header_;
};

}  // namespace

absl::StatusOr<CsvHeader> ReadCsvHeader(const TextFile& file, CsvKind kind,
                                        const RawDataOptions& options) {
  SCULL_RETURN_IF_ERROR(CheckCsvOptions(options.csv));
  SCULL_RETURN_IF_ERROR(CheckCsvOptions(options.trained.value_or(CsvOptions())));
  SCULL_ASSIGN_OR_RETURN(std::string text, file.Read(file.start(), kSampleBytes));
  return HeaderSearch(file, std::move(text), kind, options).Run();
}

}  // namespace scull
