#include "scull/estimator/config/data/data_checks.h"

#include <algorithm>

#include "absl/strings/numbers.h"

namespace scull {
namespace {

// Whether an embedding table of `rows` rows was made for that many tokens. It may have spare rows,
// up to one in a hundred, that round its size up for speed.
bool SuitsTable(int64_t tokens, int64_t rows) {
  constexpr int64_t kLeastMultiple = 8, kGreatestMultiple = 128;
  for (int64_t multiple = kLeastMultiple; multiple <= kGreatestMultiple; multiple *= 2) {
    // In a small table, so many spare rows would be another vocabulary.
    const bool has_few_spare = (rows - tokens) * 100 <= rows;
    if (has_few_spare && rows == (tokens + multiple - 1) / multiple * multiple) return true;
  }
  return rows == tokens;
}

// Whether the classes are whole numbers, but not 0, 1, 2 and so on.
bool AreNumberedOtherwise(const std::vector<std::string>& classes) {
  bool differs = false;
  for (int64_t position = 0; position < std::ssize(classes); ++position) {
    int64_t number = 0;
    if (!absl::SimpleAtoi(classes[position], &number)) return false;
    differs |= number != position;
  }
  return differs;
}

}  // namespace

absl::Status CheckTextSuitsImport(const ConfigNode& text, const ConfigContext& context) {
  if (!context.imported || !context.preprocessing || text.is_null()) return {};
  const std::vector<Column>& features = context.preprocessing->features;
  const auto column = std::ranges::find(features, ColumnType::kWordPieces, &Column::type);
  if (column == features.end()) return {};
  const int64_t tokens = std::max(std::ssize(column->vocabulary), column->tokenizer.size);
  if (const std::optional<int64_t> rows = context.imported->VocabularySize(kTokenIdsField);
      rows && !text["vocab"].is_null() && !SuitsTable(tokens, *rows)) {
    return text["vocab"].Error("has ", tokens, " tokens, but the imported model has ", *rows,
                               "; give the tokenizer.json or vocab.txt that came with the model, "
                               "with any token that was added");
  }
  const int64_t longest = context.imported->LongestText(kTokenIdsField, column->max_length);
  if (longest == column->max_length) return {};
  return text["max_length"].Error("is ", column->max_length,
                                  ", but the imported model has positions for only ", longest,
                                  " tokens");
}

absl::Status CheckTensorLabelsSuitImport(const ConfigNode& config, const Objective& objective,
                                         const ConfigContext& context) {
  const ConfigNode& given = config["data"]["classes"];
  if (!context.imported || context.preprocessing || !given.is_null()) return {};
  const std::vector<std::string> classes = context.imported->StoredInfo().class_names;
  if (!AreNumberedOtherwise(classes)) return {};
  const ConfigNode& head = config["model"]["head"];
  const bool has_new_layers = !head["classes"].is_null() || !head["layers"].is_null();
  for (const ConfiguredLoss& loss : objective.losses) {
    const Field* label = context.FindField(loss.target);
    const bool scores_classes = loss.class_axis || loss.type.ends_with("cross_entropy");
    if (label == nullptr || !scores_classes || (has_new_layers && loss.output == kMainOutput))
      continue;
    const bool holds_shares =
        IsFloat(label->dtype) && !label->has_any_length() && ElementCount(label->row_dims) > 1;
    if (holds_shares) continue;
    return given.Error("is needed, as the imported model's classes are ", NameList(classes),
                       ", but the tensor '", label->name, "' must hold their positions, from 0 to ",
                       classes.size() - 1,
                       ". Renumber it if it does not, and set data.classes: positions. Or give "
                       "the data as a table, whose labels are matched with the model's classes");
  }
  return {};
}

void CheckEveryColumnIsRead(const Preprocessing& preprocessing, Builder builder) {
  std::set<std::string> read;
  for (const Var& input : builder.Inputs()) read.insert(input.name());
  std::vector<std::string> unread;
  // A forecast has another use for the columns that name its series.
  const Forecast forecast = preprocessing.forecast.value_or(Forecast());
  std::set<std::string> used(forecast.series.begin(), forecast.series.end());
  if (read.contains(kPastField)) used.insert(forecast.past.begin(), forecast.past.end());
  for (const auto* columns : {&preprocessing.features, &forecast.known}) {
    for (const Column& column : *columns) {
      if (!read.contains(column.field) && !used.contains(column.name))
        unread.push_back(Text("'", column.name, "'"));
    }
  }
  if (unread.empty()) return;
  builder.Fail(Text("the model does not read ", NameList(unread), "; list ",
                    unread.size() == 1 ? "that column" : "those columns",
                    " under data.ignore or data.keep, or add layers that do"));
}

}  // namespace scull
