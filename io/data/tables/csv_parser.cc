#include "scull/io/data/tables/csv_parser.h"

#include <algorithm>

#include "absl/strings/str_replace.h"
#include "scull/io/bytes/errors.h"
#include "scull/io/data/rows/row_source.h"

namespace scull {
namespace {

constexpr size_t kCut = std::string_view::npos;

int64_t CountLineBreaks(std::string_view text) {
  int64_t count = 0;
  for (size_t i = 0; i < text.size(); ++i)
    count += text[i] == '\r' || (text[i] == '\n' && (i == 0 || text[i - 1] != '\r'));
  return count;
}

}  // namespace

bool CsvParser::EndsCell(size_t at) const {
  return at == text_.size() || text_[at] == dialect_.delimiter || text_[at] == '\n' ||
         text_[at] == '\r';
}

std::optional<bool> CsvParser::SpansWholeRows(size_t close) const {
  constexpr int kEnoughLines = 100;
  size_t start = consumed_;
  for (int lines = 0; lines < kEnoughLines && start <= close && start < text_.size(); ++lines) {
    const size_t end = std::min(text_.size(), text_.find_first_of("\r\n", start));
    if (end == text_.size() && !is_last_) return std::nullopt;
    const size_t tabs = std::ranges::count(text_.substr(start, end - start), '\t');
    if (tabs + 1 != dialect_.width) return false;
    start = std::min(text_.size(), text_.find_first_not_of("\r\n", end));
    if (start == text_.size() && close == kCut && !is_last_) return std::nullopt;
  }
  return true;
}

size_t CsvParser::ReadPlainCell(size_t at) {
  size_t end = at;
  while (!EndsCell(end)) ++end;
  std::string_view cell = text_.substr(at, end - at);
  // A cell such as ="007" is how a spreadsheet is told to keep leading zeros.
  if (dialect_.quotes && cell.size() > 2 && cell.starts_with("=\"") && cell.ends_with('"'))
    cell = cell.substr(2, cell.size() - 3);
  cells_.push_back(cell);
  return end;
}

absl::StatusOr<size_t> CsvParser::ReadCell(size_t at) {
  const auto after_spaces = [this](size_t from) {
    while (!EndsCell(from) && text_[from] == ' ') ++from;
    return from;
  };
  const size_t open = after_spaces(at);
  if (!dialect_.quotes || EndsCell(open) || text_[open] != '"') return ReadPlainCell(at);
  size_t close = text_.find('"', open + 1);
  while (close != kCut && text_.substr(close + 1).starts_with('"'))
    close = text_.find('"', close + 2);
  // Many files with tabs quote nothing, and two marks in their text would swallow what is between.
  if (dialect_.delimiter == '\t' && dialect_.width > 1 &&
      text_.substr(open, close - open).find('\t') != kCut) {
    const std::optional<bool> is_stray = SpansWholeRows(close);
    if (!is_stray) return kCut;
    if (*is_stray) return ReadPlainCell(at);
  }
  if (close == kCut && !is_last_) return kCut;
  if (close == kCut || !EndsCell(after_spaces(close + 1))) {
    if (dialect_.delimiter == '\t') return ReadPlainCell(at);  // Such files often quote nothing.
    return Damaged("the quotation mark that opens cell ", cells_.size() + 1,
                   close == kCut ? " is never closed"
                                 : " closes before the cell ends; inside quotes, write \" as \"\"");
  }
  std::string_view cell = text_.substr(open + 1, close - open - 1);
  if (!dialect_.counts_records) inner_lines_ += CountLineBreaks(cell);
  if (cell.find('"') != kCut)
    cell = unescaped_.emplace_back(absl::StrReplaceAll(std::string(cell), {{"\"\"", "\""}}));
  cells_.push_back(cell);
  return after_spaces(close + 1);
}

absl::StatusOr<bool> CsvParser::Next() {
  cells_.clear();
  unescaped_.clear();
  line_ = next_line_;
  inner_lines_ = 0;
  if (consumed_ == text_.size()) return false;
  size_t at = consumed_;
  for (;; ++at) {
    if (cells_.size() == kMaxColumns)
      return absl::OutOfRangeError(Text("a row has more than ", kMaxColumns, " cells"));
    SCULL_ASSIGN_OR_RETURN(at, ReadCell(at));
    if (at >= text_.size() || text_[at] != dialect_.delimiter) break;
  }
  const std::string_view rest = text_.substr(std::min(at, text_.size()));
  if (!is_last_ && (rest.empty() || rest == "\r")) return false;
  consumed_ = std::min(text_.size(), at + (rest.starts_with("\r\n") ? 2 : 1));
  next_line_ += inner_lines_ + 1;
  return true;
}

}  // namespace scull
