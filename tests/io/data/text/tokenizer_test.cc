#include "scull/io/data/text/tokenizer.h"

#include <regex.h>

#include <fstream>
#include <random>

#include "nlohmann/json.hpp"
#include "scull/tests/io/data/reading.h"

namespace scull {
namespace {

using Json = nlohmann::json;

// make_cases.py wrote these, with the tokenizers package.
const Json& Kinds() {
  static const Json kinds =
      Json::parse(std::ifstream(SCULL_SOURCE_DIR "/tests/io/data/text/cases.json"));
  return kinds;
}

Json FileOf(const std::string& name) {
  for (const Json& kind : Kinds()) {
    if (kind["name"].get<std::string>() == name) return kind["file"];
  }
  throw std::runtime_error("there is no kind " + name);
}

// What is wrong with a file of that kind, once it has `value` at the JSON pointer `place`.
absl::Status FaultWith(const std::string& name, const std::string& place, const Json& value) {
  Json file = FileOf(name);
  file[Json::json_pointer(place)] = value;
  return Tokenizer::FromJson(file.dump()).status();
}

TEST(TokenizerTest, GivesTheIdsOffsetsAndTextOfTheTokenizersPackage) {
  ASSERT_EQ(Kinds().size(), 7);
  for (const Json& kind : Kinds()) {
    ASSERT_OK_AND_ASSIGN(const Tokenizer tokenizer, Tokenizer::FromJson(kind["file"].dump()));
    for (const Json& expected : kind["cases"]) {
      SCOPED_TRACE(kind["name"].dump() + expected["texts"].dump());
      const std::vector<std::string> texts = expected["texts"];
      EncodeOptions options;
      if (expected.contains("max_length")) options.max_length = expected["max_length"];
      ASSERT_OK_AND_ASSIGN(const std::vector<Token> tokens,
                           texts.size() == 1 ? tokenizer.Encode(texts[0], options)
                                             : tokenizer.EncodePair(texts[0], texts[1], options));
      Json fields = Json::array();
      for (const Token& token : tokens)
        fields.push_back({token.id, token.type_id, token.word, token.begin, token.end});
      Json wanted = expected["tokens"];
      // The package's offsets lose a combining mark. The next test is of Scull's.
      if (texts[0].ends_with("\u0301")) {
        for (Json* list : {&fields, &wanted}) {
          for (Json& token : *list) token.erase(token.begin() + 3, token.end());
        }
      }
      EXPECT_EQ(fields.dump(), wanted.dump());
      EXPECT_EQ(tokenizer.Decode(IdsOf(tokens)).value(), expected["decoded"].get<std::string>());
    }
  }
}

TEST(TokenizerTest, AComposedLetterStandsForItsMarkToo) {
  ASSERT_OK_AND_ASSIGN(const Tokenizer tokenizer, Tokenizer::FromJson(FileOf("unigram").dump()));
  ASSERT_OK_AND_ASSIGN(const std::vector<Token> tokens,
                       tokenizer.Encode("te\u0301", {.special_tokens = false}));
  EXPECT_EQ(tokens.back().end, 4);
}

TEST(TokenizerTest, LinkingItLeavesTheCLibrarysRegularExpressions) {
  regex_t expression;
  ASSERT_EQ(regcomp(&expression, "^a+$", REG_EXTENDED), 0);
  EXPECT_EQ(regexec(&expression, "aaa", 0, nullptr, 0), 0);
  regfree(&expression);
}

TEST(TokenizerTest, OffsetsStayWithinAnyBytes) {
  const std::string bytes = "a \t<s>\xC3\xA9\xCC\x81\xE2\x96\xF0\x9F\xFF";
  std::mt19937 random(1);
  for (const Json& kind : Kinds()) {
    ASSERT_OK_AND_ASSIGN(const Tokenizer tokenizer, Tokenizer::FromJson(kind["file"].dump()));
    for (int i = 0; i < 300; ++i) {
      std::string text(random() % 12, ' ');
      for (char& byte : text) byte = bytes[random() % bytes.size()];
      ASSERT_OK_AND_ASSIGN(const std::vector<Token> tokens, tokenizer.Encode(text));
      for (const Token& token : tokens) {
        ASSERT_LE(token.begin, token.end);
        ASSERT_LE(token.end, text.size());
      }
    }
  }
}

TEST(TokenizerTest, SpecialTokensCanBeLeftOutOrKept) {
  ASSERT_OK_AND_ASSIGN(const Tokenizer tokenizer,
                       Tokenizer::FromJson(FileOf("word pieces").dump()));
  const std::vector<int64_t> letter = {tokenizer.IdOf("a").value_or(-1)};
  EXPECT_EQ(IdsOf(tokenizer.Encode("a", {.special_tokens = false}).value()), letter);
  const std::vector<int64_t> with_unknown_id = {1, letter[0], 99999, 2};
  EXPECT_EQ(tokenizer.Decode(with_unknown_id, true).value(), "<s> a </s>");
  EXPECT_EQ(tokenizer.IdOf("no such token"), std::nullopt);
  EXPECT_ERROR(tokenizer.Encode("a", {.max_length = 1}), "special tokens");
}

TEST(TokenizerTest, AnAddedTokenHasItsOwnIdOrTheNextFreeOne) {
  ASSERT_OK_AND_ASSIGN(const Tokenizer tokenizer, Tokenizer::FromJson(R"({
      "added_tokens": [{"id": 7, "content": "b"}, {"id": 9, "content": "x"},
                       {"id": 9, "content": "\n", "rstrip": true}],
      "model": {"vocab": {"a": 0, "b": 1}, "merges": ["#version: 0.2"]}})"));
  EXPECT_THAT(IdsOf(tokenizer.Encode("abx\n\na").value()), testing::ElementsAre(0, 1, 2, 3, 3, 0));
  EXPECT_EQ(tokenizer.size(), 4);
}

TEST(TokenizerTest, NamesWhatItRefuses) {
  EXPECT_ERROR(FaultWith("word pieces", "/normalizer/type", "Rot13"), "normalizer", "Rot13");
  EXPECT_ERROR(FaultWith("word pieces", "/model/reverse", true), "model", "reverse");
  EXPECT_ERROR(FaultWith("word pieces", "/model/unk_token", "<none>"), "<none>");
  EXPECT_ERROR(FaultWith("word pieces", "/model", nullptr), "model");
  EXPECT_ERROR(FaultWith("byte-level pairs", "/model/dropout", 0.1), "dropout");
  EXPECT_ERROR(FaultWith("byte-level pairs", "/model/merges/0", {"xyz", "y"}), "xyz");
  EXPECT_ERROR(FaultWith("unigram", "/normalizer/normalizers/1/pattern/Regex", "("),
               "regular expression");
  EXPECT_ERROR(Tokenizer::FromJson(FileOf("unigram").dump().substr(0, 500)), "parse error");
  EXPECT_ERROR(FaultWith("unigram", "/post_processor/single", Json::array()),
               "leaves out the text");
  EXPECT_ERROR(FaultWith("unigram", "/pre_tokenizer/pretokenizers", nullptr),
               "'pretokenizers' is missing");
  EXPECT_ERROR(FaultWith("word pieces", "/model/vocab/a", -1), "the token 'a'");
  EXPECT_ERROR(FaultWith("word pieces", "/model/max_input_chars_per_word", -1), "whole number");
  EXPECT_ERROR(Tokenizer::FromJson("version https://git-lfs.github.com/spec/v1\n"), "git lfs pull");
  EXPECT_ERROR(Tokenizer::Load("missing/tokenizer.json"), "missing/tokenizer.json");
}

}  // namespace
}  // namespace scull
