#include "scull/io/data/tables/csv_header.h"

#include <algorithm>
#include <set>

#include "scull/io/bytes/errors.h"
#include "scull/io/data/rows/row_source.h"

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

}  // namespace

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

}  // namespace scull
