// Opens a JSON Lines file as a RowSource. Each line is an object, and each key that any line has is
// a column. One scan finds the keys and the blocks; a block is parsed again whenever it is read.
#include <algorithm>
#include <nlohmann/json.hpp>
#include <unordered_map>

#include "scull/io/bytes/errors.h"
#include "scull/io/data/rows/row_source.h"
#include "scull/io/data/tables/text_file.h"

namespace scull {
namespace {

using Json = nlohmann::json;

constexpr size_t kMaxDepth = 32;
constexpr size_t kMaxNameBytes = 1024;

// One object as cells, under paths such as "size.width" and "scores.0". Numbers keep their digits.
class Flattener final : public nlohmann::json_sax<Json> {
 public:
  bool null() override { return Add(""); }
  bool boolean(bool value) override { return Add(value ? "true" : "false"); }
  bool number_integer(number_integer_t value) override { return Add(Text(value)); }
  bool number_unsigned(number_unsigned_t value) override { return Add(Text(value)); }
  bool number_float(number_float_t, const string_t& digits) override {
    std::string text = digits;
    std::ranges::replace(text, ',', '.');  // The parser writes the locale's mark.
    return Add(std::move(text));
  }
  bool string(string_t& value) override { return Add(std::move(value)); }
  bool binary(binary_t&) override { return Fail("it is not JSON"); }
  bool start_object(size_t) override { return Enter(-1); }
  bool start_array(size_t) override { return levels_.empty() ? Add("") : Enter(0); }
  bool end_object() override { return Leave(); }
  bool end_array() override { return Leave(); }
  bool key(string_t& name) override {
    name_ = levels_.back().prefix + CategoryOf(name);
    return name_.size() <= kMaxNameBytes || Fail(Text("a key is over ", kMaxNameBytes, " bytes"));
  }
  bool parse_error(size_t at, const std::string& token, const Json::exception& error) override {
    // Python writes these. The token ends at the first letter that cannot be JSON.
    if (token.ends_with('N') || token.ends_with('I'))
      return Fail(Text("bad JSON at byte ", at, "; JSON has no NaN or Infinity, so write null"));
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
  std::string NextName() {
    Level& level = levels_.back();
    return level.next_index < 0 ? name_ : Text(level.prefix, level.next_index++);
  }
  bool Add(std::string value) {
    if (levels_.empty()) return Fail("expected JSON Lines, with one object on each line");
    if (cells.size() == kMaxColumns) return Fail(Text("it has over ", kMaxColumns, " values"));
    cells.emplace_back(NextName(), std::move(value));
    return true;
  }
  bool Enter(int64_t first_index) {
    if (levels_.size() == kMaxDepth) return Fail(Text("it nests deeper than ", kMaxDepth));
    levels_.push_back({levels_.empty() ? "" : NextName() + ".", first_index});
    return true;
  }
  bool Leave() {
    levels_.pop_back();
    return true;
  }

  std::vector<Level> levels_;
  std::string name_;
};

struct JsonLinesFile {
  using Visitor = std::function<absl::Status(int64_t line, const Flattener& row)>;

  // Moves `line` on, and returns how much was consumed.
  absl::StatusOr<size_t> Parse(std::string_view text, bool is_last, int64_t& line,
                               const Visitor& visit) const {
    size_t at = 0;
    for (; at < text.size(); ++line) {
      const size_t end = std::min(text.size(), text.find_first_of("\r\n", at));
      const std::string_view rest = text.substr(end), record = Trimmed(text.substr(at, end - at));
      if (!is_last && (rest.empty() || rest == "\r")) break;
      at = std::min(text.size(), end + (rest.starts_with("\r\n") ? 2 : 1));
      if (record.empty()) continue;
      Flattener row;
      if (!Json::sax_parse(record, &row)) return Damaged(file.path(), ":", line, ": ", row.fault);
      SCULL_RETURN_IF_ERROR(visit(line, row));
    }
    return at;
  }

  absl::Status ReadBlock(size_t block, const RowVisitor& visit) const {
    SCULL_ASSIGN_OR_RETURN(const std::string text, file.Read(blocks[block].first));
    int64_t first_line = blocks[block].second;
    const auto spread = [&](int64_t line, const Flattener& row) {
      std::vector<std::string_view> cells(column_of.size());
      for (const auto& [name, value] : row.cells) {
        if (const auto column = column_of.find(name); column != column_of.end())
          cells[column->second] = value;
      }
      return visit(line, cells);
    };
    return Parse(text, /*is_last=*/true, first_line, spread).status();
  }

  TextFile file;
  std::vector<std::pair<TextFile::Span, int64_t>> blocks;  // Each with its first line.
  std::unordered_map<std::string, size_t> column_of;
};

}  // namespace

absl::StatusOr<RowSource> OpenJsonLines(const std::string& path, const RawDataOptions& options) {
  SCULL_ASSIGN_OR_RETURN(TextFile file, TextFile::Open(path, options.csv.encoding, *options.files));
  RowSource source{.kind = RowSource::Kind::kJsonLines, .path = path};
  if (file.is_guessed())
    source.notes.push_back(Text(path, " as Windows-1252, since it is not UTF-8"));
  JsonLinesFile json{std::move(file)};
  std::vector<int64_t> last_line;  // For each column, the last line that had its key.
  int64_t line = 1, block_line = 1, rows = 0;
  const auto note_columns = [&](int64_t at, const Flattener& row) -> absl::Status {
    ++rows;
    for (const auto& [name, value] : row.cells) {
      const auto [column, is_new] = json.column_of.try_emplace(name, source.columns.size());
      if (is_new) source.columns.push_back(name);
      if (source.columns.size() > kMaxColumns)
        return Damaged(path, ":", at, ": the file has over ", kMaxColumns, " keys");
      last_line.resize(source.columns.size());
      if (last_line[column->second] == at)
        return Damaged(path, ":", at, ": the key ", Quoted(name), " is given twice");
      last_line[column->second] = at;
    }
    return {};
  };
  const absl::Status scanned = json.file.Scan(
      json.file.start(),
      [&](std::string_view text, bool last) { return json.Parse(text, last, line, note_columns); },
      [&](TextFile::Span span) {
        json.blocks.emplace_back(span, std::exchange(block_line, line));
        source.block_rows.push_back(std::exchange(rows, 0));
      });
  if (absl::IsOutOfRange(scanned)) return Damaged(path, ":", line, ": ", scanned.message());
  SCULL_RETURN_IF_ERROR(scanned);
  source.read = std::bind_front(&JsonLinesFile::ReadBlock, std::move(json));
  return source;
}

}  // namespace scull
