// Opens a JSON Lines file as a RowSource. Each line is an object, and each key that any line has is
// a column. One scan finds the keys and the blocks; a block is parsed again whenever it is read.
#include <algorithm>
#include <unordered_map>

#include "scull/io/bytes/errors.h"
#include "scull/io/data/tables/blocks.h"
#include "scull/io/data/tables/json_cells.h"
#include "scull/io/data/tables/table_formats.h"

namespace scull {
namespace {

struct JsonLinesFile {
  using Visitor = std::function<absl::Status(TextPlace place, const JsonCells& row)>;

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
      const absl::StatusOr<JsonCells> row = CellsOfJsonLine(record, keeps_nested);
      if (!row.ok()) return Damaged(file.name(), ":", place.line, ": ", row.status().message());
      SCULL_RETURN_IF_ERROR(visit(place, *row));
    }
    return {};
  }

  // Reads the whole file. Adds any new keys to the columns, and divides the rows into blocks.
  absl::Status Scan(const RawDataOptions& options) {
    BlockCutter cutter(options.continues_old_run);
    std::vector<int64_t> last_line;  // For each column, the last line that had its key.
    const auto add_row = [&](TextPlace place, const JsonCells& row) -> absl::Status {
      uint64_t long_bytes = 0;
      for (const auto& [name, value] : row) {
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
    const auto spread = [&](TextPlace place, const JsonCells& row) {
      std::vector<std::string_view> cells(columns.size());
      for (const auto& [name, value] : row) {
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
