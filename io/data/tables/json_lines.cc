// Opens a JSON Lines file as a RowSource. Each line is an object, and each key that any line has is
// a column. One scan finds the keys and the blocks; a block is parsed again whenever it is read.
#include <algorithm>
#include <nlohmann/json.hpp>
#include <unordered_map>

#include "scull/io/bytes/errors.h"
#include "scull/io/data/tables/blocks.h"
#include "scull/io/data/tables/table_formats.h"

namespace scull {
namespace {

using Json = nlohmann::json;

constexpr size_t kMaxDepth = 32;
constexpr size_t kMaxNameBytes = 1024;

// One object as cells, under paths such as "size.width" and "scores.0". Numbers keep their digits.
class Flattener final : public nlohmann::json_sax<Json> {
 public:
  // See RawDataOptions::keeps_nested_values.
  explicit Flattener(bool keeps_nested) : keeps_nested_(keeps_nested) {}

  bool null() override { return is_in_kept() ? Keep("null") : Add(""); }
  bool boolean(bool value) override { return Add(value ? "true" : "false"); }
  bool number_integer(number_integer_t value) override { return Add(Text(value)); }
  bool number_unsigned(number_unsigned_t value) override { return Add(Text(value)); }
  bool number_float(number_float_t, const string_t& digits) override {
    std::string text = digits;
    std::ranges::replace(text, ',', '.');  // The parser writes the locale's mark.
    return Add(std::move(text));
  }
  bool string(string_t& value) override {
    return is_in_kept() ? Keep(Json(value).dump()) : Add(std::move(value));
  }
  bool binary(binary_t&) override { return Fail("it is not JSON"); }
  bool start_object(size_t) override { return Enter(-1); }
  bool start_array(size_t) override { return levels_.empty() ? Add("") : Enter(0); }
  bool end_object() override { return Leave('}'); }
  bool end_array() override { return Leave(']'); }
  bool key(string_t& name) override {
    if (is_in_kept()) return Keep(Json(name).dump() + ":");
    name_ = levels_.back().prefix + CategoryOf(name);
    return name_.size() <= kMaxNameBytes || Fail(Text("a key is over ", kMaxNameBytes, " bytes"));
  }
  bool parse_error(size_t at, const std::string&, const Json::exception& error) override {
    const std::string what = error.what();
    const size_t dash = what.find(" - ");
    const std::string cause = what.substr(dash == std::string::npos ? 0 : dash + 3);
    return Fail(Text("bad JSON at byte ", at, " (", cause.substr(0, cause.find("; last read")),
                     "); each line must be one whole object"));
  }

  std::vector<std::pair<std::string, std::string>> cells;
  std::string fault;

 private:
  struct Level {
    std::string prefix;
    int64_t next_index;  // -1 in an object.
  };

  bool Fail(std::string message) {
    fault = std::move(message);
    return false;
  }
  bool is_in_kept() const { return keeps_nested_ && levels_.size() > 1; }
  // Appends to the JSON in the last cell, with a comma where one is due.
  bool Keep(const std::string& json) {
    std::string& cell = cells.back().second;
    if (!cell.empty() && cell.back() != '[' && cell.back() != '{' && cell.back() != ':')
      cell += ',';
    cell += json;
    return true;
  }
  std::string NextName() {
    Level& level = levels_.back();
    return level.next_index < 0 ? name_ : Text(level.prefix, level.next_index++);
  }
  bool Add(std::string value) {
    if (levels_.empty())
      return Fail(
          "expected JSON Lines, with one object on each line; jq -c '.[]' makes that of a list");
    if (is_in_kept()) return Keep(value);
    if (cells.size() == kMaxColumns) return Fail(Text("it has over ", kMaxColumns, " values"));
    cells.emplace_back(NextName(), std::move(value));
    return true;
  }
  bool Enter(int64_t first_index) {
    if (levels_.size() == kMaxDepth) return Fail(Text("it nests deeper than ", kMaxDepth));
    if (keeps_nested_ && levels_.size() == 1) cells.emplace_back(name_ + kNestedSuffix, "");
    levels_.push_back({levels_.empty() ? "" : NextName() + ".", first_index});
    return !is_in_kept() || Keep(first_index < 0 ? "{" : "[");
  }
  bool Leave(char bracket) {
    if (is_in_kept()) cells.back().second += bracket;
    levels_.pop_back();
    return true;
  }

  bool keeps_nested_;
  std::vector<Level> levels_;
  std::string name_;
};

// Python writes NaN and Infinity as bare words, which JSON does not have. This makes them an empty
// value and a text of the same length, so that the place of any other fault stays right.
std::string WithoutBareWords(std::string_view record) {
  constexpr std::pair<std::string_view, std::string_view> kWords[] = {
      {"NaN", R"("" )"}, {"Infinity", R"("inf"   )"}, {"-Infinity", R"("-inf"   )"}};
  std::string json(record);
  bool is_in_text = false;
  for (size_t at = 0; at < record.size(); ++at) {
    if (record[at] == '"') is_in_text = !is_in_text;
    if (is_in_text) {
      if (record[at] == '\\') ++at;
      continue;
    }
    for (const auto& [word, value] : kWords) {
      if (!record.substr(at).starts_with(word)) continue;
      json.replace(at, word.size(), value);
      at += word.size() - 1;
      break;
    }
  }
  return json;
}

bool MayHaveBareWords(std::string_view record) {
  return record.find("NaN") != std::string_view::npos ||
         record.find("Infinity") != std::string_view::npos;
}

struct JsonLinesFile {
  using Visitor = std::function<absl::Status(TextPlace place, const Flattener& row)>;

  // Visits the rows in `text`, which starts at `place`, and moves that past the whole lines.
  absl::Status Parse(std::string_view text, bool is_last, TextPlace& place,
                     const Visitor& visit) const {
    const uint64_t start = place.offset;
    for (size_t at = 0; at < text.size(); place = {start + at, place.line + 1}) {
      const size_t end = std::min(text.size(), text.find_first_of("\r\n", at));
      const std::string_view rest = text.substr(end), record = Trimmed(text.substr(at, end - at));
      if (!is_last && (rest.empty() || rest == "\r")) break;
      at = std::min(text.size(), end + (rest.starts_with("\r\n") ? 2 : 1));
      if (record.empty() || IsCodeFence(record)) continue;
      Flattener row(keeps_nested);
      const std::string mended = MayHaveBareWords(record) ? WithoutBareWords(record) : "";
      if (!Json::sax_parse(mended.empty() ? record : std::string_view(mended), &row))
        return Damaged(file.name(), ":", place.line, ": ", row.fault);
      SCULL_RETURN_IF_ERROR(visit(place, row));
    }
    return {};
  }

  // Reads the whole file. Adds any new keys to the columns, and divides the rows into blocks.
  absl::Status Scan(const RawDataOptions& options) {
    BlockCutter cutter(options.continues_old_run);
    std::vector<int64_t> last_line;  // For each column, the last line that had its key.
    const auto add_row = [&](TextPlace place, const Flattener& row) -> absl::Status {
      uint64_t long_bytes = 0;
      for (const auto& [name, value] : row.cells) {
        const auto [column, is_new] = column_of.try_emplace(name, columns.size());
        if (is_new) columns.push_back(name);
        if (is_new && cutter.rows() > 0) has_late_columns = true;
        if (columns.size() > kMaxColumns)
          return Damaged(file.name(), ":", place.line, ": the file has over ", kMaxColumns,
                         " keys");
        last_line.resize(columns.size());
        if (last_line[column->second] == place.line)
          return Damaged(file.name(), ":", place.line, ": the key ", Quoted(name),
                         " is given twice");
        last_line[column->second] = place.line;
        long_bytes += LongBytes(value);
      }
      cutter.AddRow(place, columns.size(), long_bytes);
      return {};
    };
    SCULL_RETURN_IF_ERROR(
        file.Scan({file.start(), 1}, [&](std::string_view text, bool is_last, TextPlace& place) {
          cutter.StartPiece(place);
          return Parse(text, is_last, place, add_row);
        }));
    blocks = cutter.Blocks(file.size(), cutter.rows());
    return {};
  }

  absl::Status ReadBlock(size_t block, const RowVisitor& visit) const {
    TextPlace start = blocks[block].start;
    SCULL_ASSIGN_OR_RETURN(const std::string text, file.Read(start.offset, blocks[block].size));
    const auto spread = [&](TextPlace place, const Flattener& row) {
      std::vector<std::string_view> cells(columns.size());
      for (const auto& [name, value] : row.cells) {
        if (const auto column = column_of.find(name); column != column_of.end())
          cells[column->second] = value;
      }
      return visit(place.line, cells);
    };
    return Parse(text, /*is_last=*/true, start, spread);
  }

  TextFile file;
  bool keeps_nested = false;
  std::vector<TextBlock> blocks;
  std::vector<std::string> columns;
  std::unordered_map<std::string, size_t> column_of;
  bool has_late_columns = false;  // Whether some key is not in the first row.
};

}  // namespace

absl::StatusOr<RowSource> OpenJsonLines(const TableFile& file, const RawDataOptions& options) {
  SCULL_ASSIGN_OR_RETURN(const TextFile text, TextFile::Open(file, options));
  JsonLinesFile json{text, options.keeps_nested_values};
  SCULL_RETURN_IF_ERROR(json.Scan(options));
  // Where a block ends depends on the number of columns, which is only now known.
  if (json.has_late_columns) SCULL_RETURN_IF_ERROR(json.Scan(options));
  RowSource source{.kind = RowSource::Kind::kJsonLines,
                   .path = file.name,
                   .columns = json.columns,
                   .block_rows = RowCounts(json.blocks),
                   .notes = text.notes(),
                   .saved_as = options.csv};
  source.saved_as.encoding = text.unmarked_encoding();
  source.read = std::bind_front(&JsonLinesFile::ReadBlock, std::move(json));
  return source;
}

}  // namespace scull
