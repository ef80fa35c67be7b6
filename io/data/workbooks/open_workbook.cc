// Opens an .xlsx file as a RowSource. It chooses a sheet and writes that into the spool as CSV, so
// that titles, headers and notes are found just as they are in a CSV file.
#include <algorithm>

#include "scull/io/bytes/errors.h"
#include "scull/io/data/tables/csv_writer.h"
#include "scull/io/data/tables/table_formats.h"
#include "scull/io/data/workbooks/workbook.h"

namespace scull {
namespace {

using Sheet = Workbook::Sheet;

std::string NamesOfSheets(const std::vector<Sheet>& sheets) {
  std::vector<std::string> names;
  for (const Sheet& sheet : sheets) names.push_back(Quoted(sheet.name));
  return NameList(names);
}

struct SheetStart {
  bool has_cells = false;
  bool has_column = false;
};

// Looks for the name of a column in the rows that may be a sheet's header.
SheetStart LookAt(Workbook& workbook, const Sheet& sheet, const std::string& column) {
  constexpr int kHeaderRows = 100;
  const std::string wanted = FoldedName(column);
  SheetStart start;
  int rows = 0;
  int64_t last_row = 0;
  const absl::Status read = workbook.ReadCells(sheet, [&](const SheetCell& cell) {
    if (cell.row != last_row) ++rows;
    last_row = cell.row;
    start.has_column = !wanted.empty() && FoldedName(cell.text) == wanted;
    return start.has_column || rows > kHeaderRows ? absl::CancelledError() : absl::OkStatus();
  });
  // A fault in a sheet matters only if that sheet is chosen, and it is then met again.
  start.has_cells = rows > 0 || !read.ok();
  return start;
}

// The sheet is the one that the options name, or else the training data's, or else the only visible
// one that has cells, or else the only such one that has the known column.
absl::StatusOr<Sheet> ChooseSheet(Workbook& workbook, const RawDataOptions& options) {
  const std::vector<Sheet>& all = workbook.sheets();
  const std::string& given = options.csv.sheet;
  const std::string& name = given.empty() && options.trained ? options.trained->sheet : given;
  if (const int place = FindColumn(NamesOf(all), name); !name.empty() && place >= 0)
    return all[place];
  if (!given.empty())
    return InvalidArgument("csv.sheet is ", Quoted(given), ", but the sheets are ",
                           NamesOfSheets(all));
  if (all.size() == 1) return all[0];
  std::vector<Sheet> with_cells, with_column;
  for (const Sheet& sheet : all) {
    if (sheet.is_hidden) continue;
    const SheetStart start = LookAt(workbook, sheet, options.known_column);
    if (start.has_cells) with_cells.push_back(sheet);
    if (start.has_column) with_column.push_back(sheet);
  }
  const std::vector<Sheet>& likely = with_column.empty() ? with_cells : with_column;
  if (likely.size() == 1) return likely[0];
  if (likely.empty()) return InvalidArgument("no visible sheet has any cells");
  return InvalidArgument("the table could be on any of the sheets ", NamesOfSheets(likely),
                         "; name one in csv.sheet");
}

// Writes a record for each row of the sheet, so that a record's number is its row's. Returns which
// columns have a number with a decimal point.
absl::StatusOr<std::vector<bool>> SpoolSheet(Workbook& workbook, const Sheet& sheet,
                                             const TableFile& file) {
  const uint64_t limit = file.spool->size() + UnpackedLimit(file.bytes->size());
  std::vector<bool> has_fractions;
  std::string text;
  int64_t row = 1;
  size_t column = 0;
  SCULL_RETURN_IF_ERROR(workbook.ReadCells(sheet, [&](const SheetCell& cell) -> absl::Status {
    if (cell.row > row) column = 0;
    text.append(cell.row - row, '\n').append(cell.column - column, ',');
    AppendCsvCell(cell.text, text);
    row = cell.row;
    column = cell.column;
    if (cell.is_number && cell.text.find('.') != std::string_view::npos) {
      has_fractions.resize(std::max(has_fractions.size(), column + 1));
      has_fractions[column] = true;
    }
    if (text.size() < kPieceBytes) return {};
    if (file.spool->size() > limit) return UnpacksTooFar("it");
    return file.spool->Append(std::exchange(text, {}));
  }));
  SCULL_RETURN_IF_ERROR(file.spool->Append(text));
  return has_fractions;
}

}  // namespace

absl::StatusOr<RowSource> OpenWorkbook(const TableFile& file, const RawDataOptions& options) {
  SCULL_ASSIGN_OR_RETURN(Workbook workbook, WithContext(Workbook::Open(*file.bytes), file.name));
  SCULL_ASSIGN_OR_RETURN(const Sheet sheet, WithContext(ChooseSheet(workbook, options), file.name));
  const uint64_t start = file.spool->size();
  SCULL_ASSIGN_OR_RETURN(const std::vector<bool> has_fractions,
                         WithContext(SpoolSheet(workbook, sheet, file),
                                     Text(file.name, ": sheet ", Quoted(sheet.name))));
  SCULL_ASSIGN_OR_RETURN(RowSource source,
                         OpenSheetCsv(file.Spooled(start), options, has_fractions));
  if (workbook.sheets().size() > 1 && options.csv.sheet.empty())
    source.notes.insert(source.notes.begin(),
                        Text("the sheet ", Quoted(sheet.name), " of ", file.name));
  return source;
}

}  // namespace scull
