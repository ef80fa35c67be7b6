#include "scull/io/data/text/bert_vocabulary.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/str_split.h"
#include "nlohmann/json.hpp"
#include "scull/io/data/text/unicode.h"

namespace scull {
namespace {

using Json = nlohmann::json;

constexpr uint64_t kMaxVocabularyBytes = uint64_t{32} << 20;

struct SpecialTokens {
  std::string padding, unknown, opening, closing;
  std::vector<std::string> others;  // A vocabulary need not have these.
};

SpecialTokens SpecialTokensNamed(const std::string& name) {
  if (name == "mpnet") return {"<pad>", "[UNK]", "<s>", "</s>", {"<mask>", "<unk>"}};
  return {"[PAD]", "[UNK]", "[CLS]", "[SEP]", {"[MASK]"}};
}

}  // namespace

absl::StatusOr<std::vector<std::string>> ReadVocabulary(const std::string& path,
                                                        FileSystem& files) {
  SCULL_ASSIGN_OR_RETURN(std::string text, ReadFile(path, kMaxVocabularyBytes, files));
  return ParseVocabulary(std::move(text), path);
}

absl::StatusOr<std::vector<std::string>> ParseVocabulary(std::string text,
                                                         const std::string& path) {
  if (ValidUtf8Length(text) < text.size()) return InvalidArgument(path, " is not UTF-8");
  if (text.starts_with("\uFEFF")) text.erase(0, 3);
  std::vector<std::string> tokens = absl::StrSplit(text, '\n');
  for (std::string& token : tokens) absl::StripTrailingAsciiWhitespace(&token);
  if (tokens.back().empty()) tokens.pop_back();
  return tokens;
}

std::string SpecialTokensOf(const std::vector<std::string>& vocabulary) {
  const SpecialTokens mpnet = SpecialTokensNamed("mpnet");
  const std::vector<std::string> start = {mpnet.opening, mpnet.padding, mpnet.closing};
  const bool starts_so = vocabulary.size() >= start.size() &&
                         std::is_permutation(start.begin(), start.end(), vocabulary.begin());
  return starts_so ? "mpnet" : "bert";
}

std::string PaddingToken(const std::string& special_tokens) {
  return SpecialTokensNamed(special_tokens).padding;
}

bool IsLowercase(const std::vector<std::string>& vocabulary) {
  return std::ranges::none_of(vocabulary, [](const std::string& token) {
    return !token.starts_with('[') && !token.starts_with('<') &&
           std::ranges::any_of(token, absl::ascii_isupper);
  });
}

absl::StatusOr<std::string> BertTokenizerJson(const std::vector<std::string>& vocabulary,
                                              bool lowercase, const std::string& special_tokens) {
  if (special_tokens != "bert" && special_tokens != "mpnet")
    return InvalidArgument("special_tokens is '", special_tokens, "', expected bert or mpnet");
  Json ids = Json::object(), added = Json::array();
  for (size_t id = 0; id < vocabulary.size(); ++id) ids[vocabulary[id]] = id;
  const auto [padding, unknown, opening, closing, others] = SpecialTokensNamed(special_tokens);
  std::vector<std::string> special = {padding, unknown, opening, closing};
  for (const std::string& token : special) {
    if (ids.contains(token)) continue;
    return InvalidArgument("the vocabulary has no line ", token, "; expected ",
                           special_tokens == "bert" ? "a BERT" : "an MPNet", " vocab.txt");
  }
  special.insert(special.end(), others.begin(), others.end());
  for (const std::string& token : special) {
    if (ids.contains(token))
      added.push_back({{"id", ids[token]}, {"content", token}, {"special", true}});
  }
  const Json file = {{"added_tokens", added},
                     {"normalizer", {{"type", "BertNormalizer"}, {"lowercase", lowercase}}},
                     {"pre_tokenizer", {{"type", "BertPreTokenizer"}}},
                     {"model", {{"type", "WordPiece"}, {"unk_token", unknown}, {"vocab", ids}}},
                     {"post_processor",
                      {{"type", "BertProcessing"},
                       {"cls", {opening, ids[opening]}},
                       {"sep", {closing, ids[closing]}}}},
                     {"decoder", {{"type", "WordPiece"}}}};
  return file.dump(-1, ' ', false, Json::error_handler_t::replace);
}

absl::StatusOr<Tokenizer> BertTokenizer(const std::vector<std::string>& vocabulary, bool lowercase,
                                        const std::string& special_tokens) {
  SCULL_ASSIGN_OR_RETURN(const std::string json,
                         BertTokenizerJson(vocabulary, lowercase, special_tokens));
  return Tokenizer::FromJson(json);
}

}  // namespace scull
