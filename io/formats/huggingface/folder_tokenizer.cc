#include "scull/io/formats/huggingface/folder_tokenizer.h"

#include <set>

#include "scull/io/bytes/errors.h"
#include "scull/io/data/text/bert_vocabulary.h"
#include "scull/io/formats/huggingface/json_file.h"

namespace scull {
namespace {

using Json = nlohmann::json;

// A table of embeddings may be rounded up to a multiple of this.
constexpr int64_t kMostRounding = 128;

bool IsOfType(const Json& stage, const char* type) {
  return stage.is_object() && stage.value("type", Json()) == type;
}

absl::StatusOr<Json> FromVocabulary(const FolderFiles& files, ModelSettings& config) {
  const std::string path = JoinPath(files.folder, kVocabularyFile);
  const std::string kind = config.String("tokenizer_class", "BertTokenizer");
  if (!kind.starts_with("BertTokenizer") && !kind.starts_with("DistilBertTokenizer") &&
      !kind.starts_with("MPNetTokenizer"))
    config.Refuse("tokenizer_class", "which Scull reads only from a tokenizer.json");
  SCULL_ASSIGN_OR_RETURN(const std::vector<std::string> vocabulary,
                         ParseVocabulary(files.texts.at(kVocabularyFile), path));
  SCULL_ASSIGN_OR_RETURN(
      const std::string json,
      WithContext(BertTokenizerJson(vocabulary, /*lowercase=*/true, SpecialTokensOf(vocabulary)),
                  path));
  return Json::parse(json);
}

// Adds the tokens that only the other files list. `listed` has the fields of each by its id.
absl::Status AddTokens(const Json& listed, const std::string& file, Json& tokenizer) {
  if (listed.is_null()) return {};
  Json& added = tokenizer["added_tokens"];
  if (!listed.is_object() || (!added.is_array() && !added.is_null()))
    return Damaged(file, ": its added tokens are malformed");
  std::set<Json> known;
  for (const Json& token : added)
    known.insert(token.is_object() ? token.value("id", Json()) : Json());
  for (const auto& [id_text, fields] : listed.items()) {
    const Json id = Json::parse(id_text, nullptr, /*allow_exceptions=*/false);
    if (!id.is_number_unsigned() || !fields.is_object())
      return Damaged(file, ": the added token '", id_text, "' is malformed");
    if (known.contains(id)) continue;
    added.push_back(fields);
    added.back()["id"] = id;
    added.back().erase("__type");
  }
  return {};
}

// An old added_tokens.json gives only the id of each text.
absl::StatusOr<Json> OldAddedTokens(const FolderFiles& files) {
  if (!files.Has(kAddedTokensFile)) return Json();
  const std::string path = JoinPath(files.folder, kAddedTokensFile);
  SCULL_ASSIGN_OR_RETURN(const Json ids, ParseJsonFile(files.texts.at(kAddedTokensFile), path));
  if (!ids.is_object()) return Damaged(path, " is not a JSON object");
  Json listed = Json::object();
  for (const auto& [content, id] : ids.items())
    listed[id.dump()] = {{"content", content}, {"normalized", true}};
  return listed;
}

// transformers lets these settings overrule those of tokenizer.json.
void ApplySettings(ModelSettings& config, Json& tokenizer) {
  config.Require("do_basic_tokenize", "true");
  config.Require("truncation_side", "\"right\"");
  config.Require("split_special_tokens", "false");
  if (Json& normalizer = tokenizer["normalizer"]; IsOfType(normalizer, "BertNormalizer")) {
    for (const auto& [key, own_key] :
         {std::pair{"do_lower_case", "lowercase"}, std::pair{"strip_accents", "strip_accents"},
          std::pair{"tokenize_chinese_chars", "handle_chinese_chars"}}) {
      if (config.Has(key)) normalizer[own_key] = config.Flag(key, true);
    }
  }
  if (Json& splitter = tokenizer["pre_tokenizer"];
      IsOfType(splitter, "ByteLevel") && config.Has("add_prefix_space"))
    splitter["add_prefix_space"] = config.Flag("add_prefix_space", false);
}

absl::Status ApplySentenceSettings(const FolderFiles& files, Json& tokenizer) {
  SCULL_ASSIGN_OR_RETURN(ModelSettings config, files.Settings(kSentenceConfigFile));
  if (!config.Flag("do_lower_case", false)) return config.status();
  Json stages = Json::array({{{"type", "Lowercase"}}});
  if (!tokenizer["normalizer"].is_null()) stages.push_back(tokenizer["normalizer"]);
  tokenizer["normalizer"] = {{"type", "Sequence"}, {"normalizers", stages}};
  return {};
}

}  // namespace

absl::StatusOr<TokenizerFile> ReadFolderTokenizer(const FolderFiles& files,
                                                  const Architecture& architecture) {
  const bool has_json = files.Has(kTokenizerFile);
  if (!has_json && !files.Has(kVocabularyFile)) {
    return absl::NotFoundError(Text(files.folder, " has no tokenizer.json and no vocab.txt, so it ",
                                    "cannot read text; copy in that of the model it came from"));
  }
  const std::string path = JoinPath(files.folder, has_json ? kTokenizerFile : kVocabularyFile);
  SCULL_ASSIGN_OR_RETURN(ModelSettings config, files.Settings(kTokenizerConfigFile));
  SCULL_ASSIGN_OR_RETURN(Json json, has_json ? ParseJsonFile(files.texts.at(kTokenizerFile), path)
                                             : FromVocabulary(files, config));
  if (!json.is_object()) return Damaged(path, " is not a JSON object");
  SCULL_RETURN_IF_ERROR(AddTokens(Json::parse(config.Json("added_tokens_decoder")),
                                  JoinPath(files.folder, kTokenizerConfigFile), json));
  SCULL_ASSIGN_OR_RETURN(const Json old_tokens, OldAddedTokens(files));
  SCULL_RETURN_IF_ERROR(AddTokens(old_tokens, JoinPath(files.folder, kAddedTokensFile), json));
  ApplySettings(config, json);
  SCULL_RETURN_IF_ERROR(config.status());
  SCULL_RETURN_IF_ERROR(ApplySentenceSettings(files, json));

  TokenizerFile file{.json = json.dump(), .padding_id = architecture.padding_id};
  SCULL_ASSIGN_OR_RETURN(const Tokenizer tokenizer,
                         WithContext(Tokenizer::FromJson(file.json), path));
  file.size = tokenizer.size();
  // A table may have spare rows, but not so many that the tokeniser is plainly another model's.
  const int64_t spare_rows = architecture.vocabulary_size - file.size;
  if (spare_rows < 0 || spare_rows > architecture.vocabulary_size / 32 + kMostRounding) {
    return InvalidArgument(path, " has ", file.size, " tokens, but the model has ",
                           architecture.vocabulary_size, ", so the two do not belong together");
  }
  return file;
}

absl::StatusOr<int64_t> ReadMostTokens(const FolderFiles& files, const Architecture& architecture,
                                       bool is_for_embeddings) {
  SCULL_ASSIGN_OR_RETURN(
      ModelSettings config,
      files.Settings(is_for_embeddings && files.Has(kSentenceConfigFile) ? kSentenceConfigFile
                                                                         : kTokenizerConfigFile));
  auto most = static_cast<double>(architecture.most_tokens);
  for (const char* key : {"max_seq_length", "model_max_length"})
    most = std::min(most, std::max(1.0, config.Number(key, most)));
  SCULL_RETURN_IF_ERROR(config.status());
  return static_cast<int64_t>(most);
}

}  // namespace scull
