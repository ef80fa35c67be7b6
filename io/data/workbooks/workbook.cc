#include "scull/io/data/workbooks/workbook.h"

#include <charconv>
#include <cmath>
#include <optional>

#include "scull/io/bytes/errors.h"
#include "scull/io/data/columns/cells.h"
#include "scull/io/data/text/unicode.h"

namespace scull {
namespace {

// The first two are the size of a sheet in Excel.
constexpr int64_t kMaxRows = 1'048'576;
constexpr size_t kMaxSheetColumns = 16'384;
constexpr size_t kMaxSheets = 10'000;
constexpr size_t kMaxSharedBytes = size_t{1} << 30;
constexpr size_t kMaxSharedStrings = size_t{1} << 25;

template <typename Number, typename... Base>
std::optional<Number> Parsed(std::string_view text, Base... base) {
  Number value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value, base...);
  if (error != std::errc() || end != text.data() + text.size()) return std::nullopt;
  return value;
}

// A character that XML cannot hold is written with its code, as _x000D_ is for a carriage return.
void AppendUnescaped(std::string_view text, std::string& out) {
  constexpr size_t kEscapeLength = 7;
  for (size_t at = text.find("_x"); at != std::string_view::npos; at = text.find("_x")) {
    std::optional<uint32_t> code;
    if (at + kEscapeLength <= text.size() && text[at + kEscapeLength - 1] == '_')
      code = Parsed<uint32_t>(text.substr(at + 2, 4), 16);
    const bool is_character = code && *code != 0 && (*code < 0xD800 || *code > 0xDFFF);
    out += text.substr(0, is_character ? at : at + 2);
    if (is_character) AppendUtf8(*code, out);
    text.remove_prefix(at + (is_character ? kEscapeLength : 2));
  }
  out += text;
}

// Joins the runs of a string, each of which may have its own font. It leaves out the phonetic
// guides that Japanese text carries.
class RunJoiner {
 public:
  void Open(std::string_view tag) {
    if (tag == "rPh") is_in_guide_ = true;
  }
  void Close(std::string_view tag, std::string_view text, std::string& out) {
    if (tag == "rPh") is_in_guide_ = false;
    if (tag == "t" && !is_in_guide_) AppendUnescaped(text, out);
  }

 private:
  bool is_in_guide_ = false;
};

// Such as "B7".
std::string CellName(int64_t row, size_t column) {
  std::string letters;
  for (size_t rest = column + 1; rest > 0; rest = (rest - 1) / 26)
    letters.insert(letters.begin(), static_cast<char>('A' + (rest - 1) % 26));
  return Text(letters, row);
}

}  // namespace

// One call of ReadCells. A row or a cell that does not give its place follows the one before it.
class Workbook::SheetReader {
 public:
  SheetReader(const Workbook& workbook, const CellVisitor& visit)
      : workbook_(workbook), visit_(visit) {}

  absl::Status Open(std::string_view tag, const XmlAttributes& attributes) {
    if (tag == "sheetData") is_in_data_ = true;
    if (!is_in_data_) return {};
    if (tag == "row") return StartRow(attributes["r"]);
    if (tag == "c") return StartCell(attributes);
    if (tag == "f") has_formula_ = true;
    runs_.Open(tag);
    return {};
  }

  absl::Status Close(std::string_view tag, std::string_view text) {
    if (tag == "sheetData") is_in_data_ = false;
    if (!is_in_data_) return {};
    if (tag == "c") return EndCell();
    if (tag == "v") AppendUnescaped(text, value_);
    runs_.Close(tag, text, value_);
    return {};
  }

 private:
  absl::Status StartRow(std::string_view number) {
    const int64_t row = number.empty() ? row_ + 1 : Parsed<int64_t>(number).value_or(0);
    if (row > kMaxRows) return Damaged("row ", row, " is beyond the last, ", kMaxRows);
    if (row <= row_) return Damaged("the rows after row ", row_, " are out of order");
    row_ = row;
    next_column_ = 0;
    return {};
  }

  absl::Status StartCell(const XmlAttributes& attributes) {
    // The letters count in base 26, with A as 1.
    size_t number = 0;
    for (const char letter : attributes["r"]) {
      if (letter < 'A' || letter > 'Z' || number > kMaxSheetColumns) break;
      number = 26 * number + (letter - 'A' + 1);
    }
    column_ = number == 0 ? next_column_ : number - 1;
    if (column_ >= kMaxSheetColumns)
      return Damaged("row ", row_, " has a cell beyond the last column, XFD");
    if (row_ == 0 || column_ < next_column_)
      return Damaged("the cells of row ", row_, " are out of order");
    next_column_ = column_ + 1;
    type_ = attributes["t"];
    style_ = Parsed<size_t>(attributes["s"]).value_or(0);
    has_formula_ = false;
    value_.clear();
    return {};
  }

  absl::Status EndCell() {
    // A formula of the type "str" may rightly give an empty text.
    if (value_.empty() && has_formula_ && type_ != "str") {
      return Damaged("cell ", CellName(row_, column_),
                     " has a formula but no value; open the workbook in a spreadsheet and save it");
    }
    if (value_.empty()) return {};
    const bool is_number = type_.empty() || type_ == "n";
    SCULL_ASSIGN_OR_RETURN(const std::string text, is_number ? NumberText() : OtherText());
    return text.empty() ? absl::OkStatus() : visit_({row_, column_, text, is_number});
  }

  absl::StatusOr<std::string> NumberText() const {
    const std::optional<double> number = Parsed<double>(Trimmed(value_));
    if (!number)
      return Damaged("cell ", CellName(row_, column_), ": ", Quoted(value_), " is not a number");
    if (!std::isfinite(*number)) return value_;
    const std::vector<NumberFormat>& formats = workbook_.formats_;
    return NumberAsText(*number, style_ < formats.size() ? formats[style_] : NumberFormat(),
                        workbook_.counts_from_1904_);
  }

  absl::StatusOr<std::string> OtherText() const {
    if (type_ == "b") return value_ == "0" || value_ == "false" ? "FALSE" : "TRUE";
    // Inline text, a formula's text, an error such as #N/A and an ISO date all stand as they are.
    if (type_ != "s") return value_;
    const std::vector<size_t>& ends = workbook_.string_ends_;
    const std::optional<size_t> index = Parsed<size_t>(Trimmed(value_));
    if (!index || *index >= ends.size() - 1)
      return Damaged("cell ", CellName(row_, column_), " names a text that the workbook lacks");
    return workbook_.strings_.substr(ends[*index], ends[*index + 1] - ends[*index]);
  }

  const Workbook& workbook_;
  const CellVisitor& visit_;
  bool is_in_data_ = false;
  int64_t row_ = 0;
  size_t next_column_ = 0;
  // The cell that is being read.
  size_t column_ = 0;
  std::string type_;
  size_t style_ = 0;
  bool has_formula_ = false;
  std::string value_;
  RunJoiner runs_;
};

absl::StatusOr<Workbook> Workbook::Open(const ReadableFile& file) {
  SCULL_ASSIGN_OR_RETURN(Package package, Package::Open(file));
  Workbook workbook(std::move(package));
  SCULL_ASSIGN_OR_RETURN(const auto relations, workbook.package_.RelationsOf(""));
  for (const auto& [id, relation] : relations) {
    if (relation.type != "officeDocument") continue;
    SCULL_RETURN_IF_ERROR(workbook.ReadContents(relation.part));
    break;
  }
  if (workbook.sheets_.empty()) return Damaged("it has no sheet, so it is not a workbook");
  return workbook;
}

absl::Status Workbook::ReadContents(const std::string& part) {
  SCULL_ASSIGN_OR_RETURN(const auto relations, package_.RelationsOf(part));
  const auto open = [&](std::string_view tag, const XmlAttributes& attributes) -> absl::Status {
    if (tag == "workbookPr" && (attributes["date1904"] == "1" || attributes["date1904"] == "true"))
      counts_from_1904_ = true;
    if (tag != "sheet") return {};
    const auto found = relations.find(std::string(attributes["id"]));
    if (found == relations.end() || found->second.type != "worksheet") return {};
    if (sheets_.size() == kMaxSheets) return Damaged("it has over ", kMaxSheets, " sheets");
    const std::string_view state = attributes["state"];
    sheets_.push_back({std::string(attributes["name"]), found->second.part,
                       !state.empty() && state != "visible"});
    return {};
  };
  SCULL_RETURN_IF_ERROR(package_.Read(part, {open}));
  std::string strings_part, styles_part;
  for (const auto& [id, relation] : relations) {
    if (relation.type == "sharedStrings") strings_part = relation.part;
    if (relation.type == "styles") styles_part = relation.part;
  }
  if (!strings_part.empty()) SCULL_RETURN_IF_ERROR(ReadSharedStrings(strings_part));
  return styles_part.empty() ? absl::OkStatus() : ReadStyles(styles_part);
}

// The part also says how many strings it has, which is not trusted.
absl::Status Workbook::ReadSharedStrings(const std::string& part) {
  RunJoiner runs;
  const auto open = [&](std::string_view tag, const XmlAttributes&) {
    runs.Open(tag);
    return absl::OkStatus();
  };
  const auto close = [&](std::string_view tag, std::string_view text) -> absl::Status {
    runs.Close(tag, text, strings_);
    if (tag == "si") string_ends_.push_back(strings_.size());
    if (strings_.size() <= kMaxSharedBytes && string_ends_.size() <= kMaxSharedStrings) return {};
    return Damaged("it has over 1 GiB of text, or over ", kMaxSharedStrings,
                   " different texts; save it as CSV");
  };
  return package_.Read(part, {open, close});
}

absl::Status Workbook::ReadStyles(const std::string& part) {
  std::unordered_map<int64_t, NumberFormat> defined;
  std::string list;  // The same tags also stand in other lists, which cells do not refer to.
  const auto open = [&](std::string_view tag, const XmlAttributes& attributes) {
    if (tag == "numFmts" || tag == "cellXfs") list = tag;
    const int64_t id = Parsed<int64_t>(attributes["numFmtId"]).value_or(0);
    if (tag == "numFmt" && list == "numFmts") defined[id] = FormatOfCode(attributes["formatCode"]);
    if (tag == "xf" && list == "cellXfs")
      formats_.push_back(defined.contains(id) ? defined[id] : BuiltInFormat(id));
    return absl::OkStatus();
  };
  const auto close = [&](std::string_view tag, std::string_view) {
    if (tag == list) list.clear();
    return absl::OkStatus();
  };
  return package_.Read(part, {open, close});
}

absl::Status Workbook::ReadCells(const Sheet& sheet, const CellVisitor& visit) {
  SheetReader reader(*this, visit);
  return package_.Read(sheet.part, {std::bind_front(&SheetReader::Open, &reader),
                                    std::bind_front(&SheetReader::Close, &reader)});
}

}  // namespace scull
