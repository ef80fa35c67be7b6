// ReadTextColumn reads the section data.text, which makes one column words or, with a vocabulary,
// word pieces.
#include <algorithm>

#include "scull/estimator/config/data/columns.h"
#include "scull/io/data/text/bert_vocabulary.h"

namespace scull {
namespace {

// The number of tokens that the model's file fixes for each row, if it does.
std::optional<int64_t> FixedLength(const ImportedModel& model) {
  const std::optional<Type> type = model.InputType(kTokenIdsField);
  if (!type || type->shape.size() != 2 || !type->shape[1].is_constant()) return std::nullopt;
  return type->shape[1].value();
}

void FitToModel(const ImportedModel& model, bool limits_memory, ColumnOptions& column) {
  const std::optional<int64_t> fixed_length = FixedLength(model);
  if (!column.max_length) column.max_length = fixed_length;
  if (!column.max_length)
    column.most_pieces = model.LongestText(kTokenIdsField, column.most_pieces);
  // Only a model that masks its padding gives the same answer at any length.
  const bool masks = std::ranges::count(model.inputs(), kAttentionMaskField) > 0;
  column.pads_to_batch = masks && !fixed_length && !limits_memory;
}

absl::Status ReadWordPieces(ConfigNode& text, ColumnContext& context, ColumnOptions& column) {
  SCULL_ASSIGN_OR_RETURN(
      const std::vector<std::string> vocabulary,
      text["vocab"].Blame(ReadVocabulary(text["vocab"].text, *context.options.files)));
  column.vocabulary = vocabulary;
  column.lowercase = text["lowercase"].AsBool().value_or(IsLowercase(vocabulary));
  column.special_tokens = text["special_tokens"].AsString().value_or(SpecialTokensOf(vocabulary));
  SCULL_RETURN_IF_ERROR(text["special_tokens"].CheckOneOf({"bert", "mpnet"}));
  if (context.imported != nullptr) {
    const bool limits_memory = context.config["run"]["memory_limit_mb"].AsInt().value_or(0) > 0;
    FitToModel(*context.imported, limits_memory, column);
  }
  column.pads_to_batch = text["pad_to_batch"].AsBool().value_or(column.pads_to_batch);
  text.Child("lowercase").Set(*column.lowercase ? "true" : "false");
  text.Child("pad_to_batch").Set(column.pads_to_batch ? "true" : "false");
  text.Child("special_tokens").Set(*column.special_tokens);
  return {};
}

}  // namespace

absl::Status ReadTextColumn(ColumnContext& context, FitOptions& options) {
  if (context.config["data"]["text"].is_null()) return {};
  ConfigNode& text = context.config.Child("data").Child("text");
  if (text["column"].is_null()) return text.Error("needs 'column'");
  SCULL_RETURN_IF_ERROR(
      text["column"].Blame(ColumnNamed(context.rows, text["column"].text)).status());
  ColumnOptions& column = options.columns[text["column"].text];
  column.type = text["vocab"].is_null() ? ColumnType::kWords : ColumnType::kWordPieces;
  if (!text["max_length"].is_null()) column.max_length = *text["max_length"].AsInt();
  options.only_listed = context.imported != nullptr;
  if (!text["vocab"].is_null()) return ReadWordPieces(text, context, column);
  if (context.imported != nullptr)
    return text.Error("needs 'vocab', the vocab.txt of model.import");
  for (const char* key : {"lowercase", "pad_to_batch", "special_tokens"}) {
    if (!text[key].is_null()) return text[key].Error("needs data.text.vocab");
  }
  return {};
}

}  // namespace scull
