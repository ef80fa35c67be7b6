// ReadTextColumn reads the section data.text, which makes one column words or, with a vocabulary,
// word pieces.
#include <algorithm>

#include "absl/strings/match.h"
#include "nlohmann/json.hpp"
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
  if (model.folder() != nullptr) column.most_pieces = model.folder()->usual_tokens;
  if (!column.max_length)
    column.most_pieces = model.LongestText(kTokenIdsField, column.most_pieces);
  // Only a model that masks its padding gives the same answer at any length.
  const bool masks = std::ranges::count(model.inputs(), kAttentionMaskField) > 0;
  column.pads_to_batch = masks && !fixed_length && !limits_memory;
}

absl::Status ReadVocabularyFile(ConfigNode& text, FileSystem& files, ColumnOptions& column) {
  if (!text["padding_token"].is_null())
    return text["padding_token"].Error("needs a tokenizer.json in data.text.vocab");
  SCULL_ASSIGN_OR_RETURN(column.vocabulary,
                         text["vocab"].Blame(ReadVocabulary(text["vocab"].text, files)));
  column.lowercase = text["lowercase"].AsBool().value_or(IsLowercase(column.vocabulary));
  column.special_tokens =
      text["special_tokens"].AsString().value_or(SpecialTokensOf(column.vocabulary));
  SCULL_RETURN_IF_ERROR(text["special_tokens"].CheckOneOf({"bert", "mpnet"}));
  text.Child("lowercase").Set(*column.lowercase ? "true" : "false");
  text.Child("special_tokens").Set(*column.special_tokens);
  return {};
}

// A tokenizer.json seldom names its padding, but most have just one of the usual tokens.
absl::StatusOr<int64_t> ReadPaddingId(ConfigNode& text, const Tokenizer& tokenizer) {
  if (text["padding_token"].is_null()) {
    std::vector<std::string> usual = {"<pad>", "[PAD]", "<|pad|>", "<|padding|>"};
    std::erase_if(usual, [&](const std::string& token) { return !tokenizer.IdOf(token); });
    if (usual.size() != 1)
      return text.Error(
          "needs 'padding_token': the pad_token of the model's "
          "tokenizer_config.json, or its eos_token if it has none");
    text.Child("padding_token").Set(usual[0]);
  }
  const ConfigNode& padding = text["padding_token"];
  if (const std::optional<int64_t> id = tokenizer.IdOf(padding.text)) return *id;
  return padding.Error("is '", padding.text, "', which is not a token of data.text.vocab");
}

absl::Status ReadTokenizerFile(ConfigNode& text, FileSystem& files, TokenizerFile& file) {
  // Each checkpoint holds the file in its header, which safetensors limits to 100 MB.
  constexpr uint64_t kMostBytes = 48 << 20;
  for (const char* key : {"lowercase", "special_tokens"}) {
    if (!text[key].is_null()) return text[key].Error("is set by the tokenizer.json; leave it out");
  }
  SCULL_ASSIGN_OR_RETURN(const std::string json,
                         text["vocab"].Blame(ReadFile(text["vocab"].text, kMostBytes, files)));
  const absl::StatusOr<Tokenizer> tokenizer = Tokenizer::FromJson(json);
  if (!tokenizer.ok())
    return text["vocab"].Error("is not a tokenizer.json that Scull reads: ",
                               tokenizer.status().message());
  SCULL_ASSIGN_OR_RETURN(const int64_t padding_id, ReadPaddingId(text, *tokenizer));
  file = {nlohmann::json::parse(json).dump(), tokenizer->size(), padding_id};
  return {};
}

absl::Status ReadTokens(ConfigNode& text, ColumnContext& context, ColumnOptions& column) {
  FileSystem& files = *context.options.files;
  if (absl::EndsWithIgnoreCase(text["vocab"].text, ".json"))
    return ReadTokenizerFile(text, files, column.tokenizer);
  if (!text["vocab"].is_null()) return ReadVocabularyFile(text, files, column);
  for (const char* key : {"lowercase", "special_tokens", "padding_token"}) {
    if (!text[key].is_null()) return text[key].Error("is set by model.import; leave it out");
  }
  SCULL_ASSIGN_OR_RETURN(column.tokenizer, context.config["model"]["import"].Blame(
                                               context.imported->folder()->tokenizer));
  return {};
}

// Says how the column goes with the others that data.text.column lists, and with the label.
absl::Status ReadLayout(const ConfigNode& config, const FitOptions& options,
                        ColumnOptions& column) {
  const ConfigNode& listed = config["data"]["text"]["column"];
  column.partners = listed.Texts();
  column.partners.erase(column.partners.begin());
  const auto labels_words = [](const auto& entry) {
    return entry.second.type == ColumnType::kWordLabels;
  };
  if (std::ranges::any_of(options.columns, labels_words)) {
    column.text_layout = kAsWords;
    if (!column.partners.empty()) return listed.Expected("one column, as its words have labels");
  } else if (config["model"]["task"].text == ToString(Task::kEmbedding)) {
    column.text_layout = kTextsApart;
  } else if (column.partners.size() > 1) {
    return listed.Expected("one column or a pair, as only the task embedding takes more");
  }
  return {};
}

absl::Status ReadWordPieces(ConfigNode& text, ColumnContext& context, ColumnOptions& column) {
  SCULL_RETURN_IF_ERROR(ReadTokens(text, context, column));
  if (context.imported != nullptr) {
    const bool limits_memory = context.config["run"]["memory_limit_mb"].AsInt().value_or(0) > 0;
    FitToModel(*context.imported, limits_memory, column);
  }
  column.pads_to_batch = text["pad_to_batch"].AsBool().value_or(column.pads_to_batch);
  text.Child("pad_to_batch").Set(column.pads_to_batch ? "true" : "false");
  // A run from before this key must keep its order, and has plain preprocessing.
  const bool is_plain = context.config["data"]["preprocessing"].text == "plain";
  column.groups_by_length =
      text["group_by_length"].AsBool().value_or(column.pads_to_batch && !is_plain);
  if (column.groups_by_length) text.Child("group_by_length").Set("true");
  return {};
}

}  // namespace

absl::Status ReadTextColumn(ColumnContext& context, FitOptions& options) {
  if (context.config["data"]["text"].is_null()) return {};
  ConfigNode& text = context.config.Child("data").Child("text");
  if (text["column"].is_null()) return text.Error("needs 'column'");
  const std::vector<std::string> names = text["column"].Texts();
  for (const std::string& name : names)
    SCULL_RETURN_IF_ERROR(text["column"].Blame(ColumnNamed(context.rows, name)).status());
  const bool has_pieces = !text["vocab"].is_null() ||
                          (context.imported != nullptr && context.imported->folder() != nullptr);
  ColumnOptions& column = options.columns[names[0]];
  column.type = has_pieces ? ColumnType::kWordPieces : ColumnType::kWords;
  if (!text["max_length"].is_null()) column.max_length = *text["max_length"].AsInt();
  options.only_listed = context.imported != nullptr;
  if (has_pieces) {
    SCULL_RETURN_IF_ERROR(ReadLayout(context.config, options, column));
    return ReadWordPieces(text, context, column);
  }
  if (names.size() > 1)
    return text["column"].Error("lists several columns, which needs data.text.vocab");
  if (context.imported != nullptr)
    return text.Error("needs 'vocab', the tokenizer.json or vocab.txt of model.import");
  for (const char* key :
       {"lowercase", "pad_to_batch", "special_tokens", "padding_token", "group_by_length"}) {
    if (!text[key].is_null()) return text[key].Error("needs data.text.vocab");
  }
  return {};
}

}  // namespace scull
