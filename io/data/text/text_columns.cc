#include "scull/io/data/text/text_columns.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "scull/io/data/rows/column_reader.h"
#include "scull/io/data/text/word_lists.h"

namespace scull {
namespace {

constexpr int64_t kSampleRows = 200;
constexpr size_t kFewestWords = 3;

absl::Status ReadSample(const RawData& data, const std::vector<std::string>& columns,
                        const std::function<void(Cells)>& visit) {
  SCULL_ASSIGN_OR_RETURN(const ColumnReader reader, ColumnReader::Of(data, columns));
  int64_t rows = 0;
  for (size_t block = 0; block < data.row_set().blocks.size() && rows < kSampleRows; ++block) {
    SCULL_RETURN_IF_ERROR(reader.ReadBlock(block, [&](const RowView& row) {
      if (rows++ < kSampleRows) visit(row.cells);
      return absl::OkStatus();
    }));
  }
  return {};
}

// A date or a number has spaces and marks too, but hardly any letters.
bool IsSentence(std::string_view cell) {
  const auto is_letter = [](unsigned char c) { return absl::ascii_isalpha(c) || c > 0x7F; };
  if (2 * std::ranges::count_if(cell, is_letter) < std::ranges::count_if(cell, absl::ascii_isdigit))
    return false;
  return std::ranges::any_of(cell, is_letter) && WordsToLabel(cell).size() >= kFewestWords;
}

}  // namespace

std::vector<std::string> ColumnsAndLists(const RawData& data) {
  std::vector<std::string> names;
  for (const std::string& name : data.columns()) {
    const size_t dot = name.rfind('.');
    const std::string index = dot == std::string::npos ? "" : name.substr(dot + 1);
    const bool is_item = !index.empty() && std::ranges::all_of(index, absl::ascii_isdigit) &&
                         ColumnNamed(data, name.substr(0, dot) + ".0").ok();
    if (!is_item) names.push_back(name);
    if (is_item && index == "0") names.push_back(name.substr(0, dot));
  }
  return names;
}

absl::StatusOr<std::vector<std::string>> ColumnsWithSentences(
    const RawData& data, const std::vector<std::string>& columns) {
  // For each column, its sentences less its other filled cells.
  std::vector<int64_t> leads(columns.size());
  SCULL_RETURN_IF_ERROR(ReadSample(data, columns, [&](Cells cells) {
    for (size_t i = 0; i < cells.size(); ++i) {
      if (!Trimmed(cells[i]).empty()) leads[i] += IsSentence(cells[i]) ? 1 : -1;
    }
  }));
  std::vector<std::string> texts;
  for (size_t i = 0; i < columns.size(); ++i) {
    if (leads[i] > 0) texts.push_back(columns[i]);
  }
  return texts;
}

absl::StatusOr<bool> LabelsEachWord(const RawData& data, const std::string& text,
                                    const std::string& label) {
  int64_t alike = 0, unlike = 0;
  SCULL_RETURN_IF_ERROR(ReadSample(data, {text, label}, [&](Cells cells) {
    const size_t words = LabelledWords(cells[0]).size();
    if (words > 1) ++(LabelsOfWords(cells[1]).size() == words ? alike : unlike);
  }));
  // A few rows that differ are faults, which the encoder will name.
  return alike > 4 * unlike;
}

}  // namespace scull
