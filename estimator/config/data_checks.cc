#include "scull/estimator/config/data_checks.h"

#include <algorithm>

#include "scull/framework/name_list.h"

namespace scull {
namespace {

// A table may have spare rows that round its size up, for speed.
bool SuitsTable(int64_t tokens, int64_t rows) {
  constexpr int64_t kLeastMultiple = 8, kGreatestMultiple = 128;
  for (int64_t multiple = kLeastMultiple; multiple <= kGreatestMultiple; multiple *= 2) {
    // In a small table, so many spare rows would be another vocabulary.
    const bool has_few_spare = (rows - tokens) * 100 <= rows;
    if (has_few_spare && rows == (tokens + multiple - 1) / multiple * multiple) return true;
  }
  return rows == tokens;
}

}  // namespace

absl::Status CheckTextSuitsImport(const ConfigNode& text, const ConfigContext& context) {
  if (!context.imported || !context.preprocessing || text.is_null()) return {};
  const std::vector<Column>& features = context.preprocessing->features;
  const auto column = std::ranges::find(features, ColumnType::kWordPieces, &Column::type);
  if (column == features.end()) return {};
  const int64_t tokens = std::ssize(column->vocabulary);
  if (const std::optional<int64_t> rows = context.imported->VocabularySize(kTokenIdsField);
      rows && !SuitsTable(tokens, *rows)) {
    return text["vocab"].Error(
        "has ", tokens, " tokens, but the imported model has ", *rows,
        "; give the vocab.txt that came with the model, with a line for any token that was added");
  }
  const int64_t longest = context.imported->LongestText(kTokenIdsField, column->max_length);
  if (longest == column->max_length) return {};
  return text["max_length"].Error("is ", column->max_length,
                                  ", but the imported model has positions for only ", longest,
                                  " tokens");
}

void CheckEveryColumnIsRead(const Preprocessing& preprocessing, Builder builder) {
  std::set<std::string> read;
  for (const Var& input : builder.Inputs()) read.insert(input.name());
  std::vector<std::string> unread;
  for (const Column& column : preprocessing.features) {
    if (!read.contains(column.field)) unread.push_back(Text("'", column.name, "'"));
  }
  if (unread.empty()) return;
  builder.Fail(Text("the model does not read ", NameList(unread), "; list ",
                    unread.size() == 1 ? "that column" : "those columns",
                    " under data.ignore or data.keep, or add layers that do"));
}

}  // namespace scull
