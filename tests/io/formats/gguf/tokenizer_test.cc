// With tokenisers written as these tests expect, llama.cpp gave the tokenizers package's ids.
#include <set>

#include "absl/strings/str_format.h"
#include "scull/tests/io/formats/gguf/tiny_model.h"

namespace scull {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

Json TokenizerKeys(TinyModel& model) { return KeysUnder(model.Read(), "tokenizer.ggml."); }

// Llama 3 and Qwen split text alike, but for numbers.
std::string WordPattern(const std::string& numbers) {
  return R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|)" + numbers +
         R"(| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+)";
}

TinyModel SplittingBy(const std::string& pattern, bool ignore_merges) {
  TinyModel model("llama");
  model.Tokenizer(R"({"pre_tokenizer": {"type": "Sequence", "pretokenizers": [
      {"type": "Split", "behavior": "Isolated", "invert": false},
      {"type": "ByteLevel", "add_prefix_space": false, "use_regex": false}]}})");
  model.tokenizer["pre_tokenizer"]["pretokenizers"][0]["pattern"]["Regex"] = pattern;
  model.tokenizer["model"]["ignore_merges"] = ignore_merges;
  return model;
}

// A model with a tokeniser like Gemma's. Its byte tokens have the ids from 16 on.
TinyModel WithByteFallback() {
  TinyModel model("llama");
  model.Config(R"({"vocab_size": 272, "tie_word_embeddings": true})");
  model.weights.erase("lm_head.weight");
  model.weights["model.embed_tokens.weight"] = Counting({272, 32});
  model.Tokenizer(R"({
      "normalizer": {"type": "Replace", "pattern": {"String": " "}, "content": "▁"},
      "pre_tokenizer": null,
      "model": {"byte_fallback": true, "unk_token": "<unk>",
                "vocab": {"c": 4, "bc": 5, "abc": 6, "▁": 7, "▁▁": 8, "<unk>": 9},
                "merges": [["▁", "▁"], ["ab", "c"], ["b", "c"], ["a", "b"], ["a", "bc"]]}})");
  for (int byte = 0; byte < 256; ++byte)
    model.tokenizer["model"]["vocab"][absl::StrFormat("<0x%02X>", byte)] = 16 + byte;
  return model;
}

TEST(GgufTokenizerTest, AByteLevelVocabularyHasOneTokenForEachRow) {
  TinyModel model("gpt2");
  model.Tokenizer(R"({"added_tokens": [{"id": 3, "content": "<end>", "special": true},
                                       {"id": 5, "content": "<think>", "special": false},
                                       {"id": 6, "content": "[PAD7]", "special": true},
                                       {"id": 8, "content": "<image>", "special": true}]})");
  const GgufContents file = model.Read();
  EXPECT_EQ(KeysUnder(file, "tokenizer.ggml."), Json::parse(R"({
      "model": "gpt2", "pre": "gpt-2", "merges": ["a b"],
      "tokens": ["a", "b", "ab", "<end>", "[PAD4]", "<think>", "[PAD7]", "[PAD7]_"],
      "token_type": [1, 1, 1, 3, 5, 4, 3, 5], "bos_token_id": 3, "eos_token_id": 3,
      "add_bos_token": false, "add_eos_token": false, "add_space_prefix": false})"));
  EXPECT_EQ(file.key_types.at("tokenizer.ggml.token_type"), "[i32]");
  EXPECT_EQ(file.key_types.at("tokenizer.ggml.eos_token_id"), "u32");

  model.Tokenizer(R"({"model": {"type": null, "merges": [["a", "b"]]}})");
  EXPECT_EQ(model.Read().keys, file.keys);
}

TEST(GgufTokenizerTest, ThePreTokenizersNameFollowsItsStagesAndNotTheFamily) {
  const auto name = [](TinyModel model) { return TokenizerKeys(model).at("pre"); };
  EXPECT_EQ(name(TinyModel("qwen2")), "gpt-2");
  EXPECT_EQ(name(SplittingBy(WordPattern(R"(\p{N})"), false)), "qwen2");
  EXPECT_EQ(name(SplittingBy(WordPattern(R"(\p{N}{1,3})"), true)), "llama-bpe");
  EXPECT_EQ(name(SplittingBy(WordPattern(R"(\p{N}{1,3})"), false)), "dbrx");
  EXPECT_EQ(name(TinyModel("llama").Tokenizer(R"({"pre_tokenizer": {"type": "Sequence",
                "pretokenizers": [{"type": "Digits", "individual_digits": true},
                                  {"type": "ByteLevel", "use_regex": true}]}})")),
            "smollm");
}

TEST(GgufTokenizerTest, APatternThatIsNearlyKnownIsRefused) {
  EXPECT_ERROR(SplittingBy(WordPattern(R"(\p{N}{1,2})"), true).Write(), "tokenizer.json", "{1,2}");
  EXPECT_ERROR(SplittingBy(WordPattern(R"(\p{N})"), true).Write(), "ignore_merges true");
}

TEST(GgufTokenizerTest, NfcIsAcceptedWithANote) {
  TinyModel model("qwen2");
  ASSERT_OK(model.Tokenizer(R"({"normalizer": {"type": "NFC"}})").Write());
  EXPECT_THAT(model.notes, ElementsAre(HasSubstr("NFC")));
}

TEST(GgufTokenizerTest, WhatLlamaCppLacksIsRefusedByName) {
  const std::map<std::string, std::string> cases = {
      {"Unigram", R"({"model": {"type": "Unigram"}})"},
      {"end_of_word_suffix", R"({"model": {"end_of_word_suffix": "</w>"}})"},
      {"Lowercase", R"({"normalizer": {"type": "Lowercase"}})"},
      {"add_prefix_space", R"({"pre_tokenizer": {"add_prefix_space": true}})"},
      {"byte_fallback", R"({"pre_tokenizer": {"type": "Whitespace"}})"},
      {"Digits", R"({"pre_tokenizer": {"type": "Sequence", "pretokenizers": [
           {"type": "Digits", "individual_digits": false}, {"type": "ByteLevel"}]}})"},
      {"RobertaProcessing", R"({"post_processor": {"type": "RobertaProcessing"}})"},
      {"rstrip", R"({"added_tokens": [{"id": 3, "content": "<end>", "rstrip": true}]})"},
      {"zero byte", R"({"model": {"vocab": {"a\u0000": 4}}})"},
      {"vocab_size is 8", R"({"model": {"vocab": {"c": 8}}})"},
      {"both have the id 1", R"({"model": {"vocab": {"c": 1}}})"},
      {"both the ids 0 and 4", R"({"added_tokens": [{"id": 4, "content": "a"}]})"},
      {"has the id -1", R"({"model": {"vocab": {"c": -1}}})"},
      {"not two pieces", R"({"model": {"merges": [["a", 1]]}})"}};
  for (const auto& [cause, change] : cases)
    EXPECT_ERROR(TinyModel("llama").Tokenizer(change).Write(), "tokenizer.json", cause);
}

TEST(GgufTokenizerTest, ATokenIsScoredByTheMergeThatCompletesIt) {
  const GgufContents file = WithByteFallback().Read();
  const Json keys = KeysUnder(file, "tokenizer.ggml.");
  EXPECT_EQ(keys.at("model"), "llama");
  EXPECT_EQ(keys.at("unknown_token_id"), 9);
  EXPECT_EQ(keys.at("token_type")[16 + '\n'], 6);
  EXPECT_EQ(file.key_types.at("tokenizer.ggml.scores"), "[f32]");
  const Json& scores = keys.at("scores");
  EXPECT_EQ(scores[5], -2);  // bc
  EXPECT_EQ(scores[2], -3);  // ab
  // In abc, b joins c first, so the earlier merge of ab with c never applies.
  EXPECT_EQ(scores[6], -4);
}

TEST(GgufTokenizerTest, ByteFallbackThatLlamaCppWouldChangeIsRefused) {
  const std::map<std::string, std::string> cases = {
      {R"("ca": no merge joins)", R"({"model": {"vocab": {"ca": 10}}})"},
      {"<0xE9>", R"({"model": {"vocab": {"<0xE9>": null}}})"},
      {"ignore_merges", R"({"model": {"ignore_merges": true}})"},
      {"U+2581", R"({"normalizer": null})"},
      {"Metaspace", R"({"pre_tokenizer": {"type": "Metaspace", "replacement": "▁",
                                          "prepend_scheme": "first", "split": true}})"},
      {"normalized", R"({"added_tokens": [{"id": 10, "content": "▁x", "normalized": true}]})"}};
  for (const auto& [cause, change] : cases)
    EXPECT_ERROR(WithByteFallback().Tokenizer(change).Write(), "tokenizer.json", cause);
}

TEST(GgufTokenizerTest, AnAddedRunOfSpacesStaysANormalToken) {
  TinyModel model = WithByteFallback();
  model.Tokenizer(R"({"added_tokens": [{"id": 8, "content": "▁▁"}, {"id": 2, "content": "ab"}]})");
  const Json keys = TokenizerKeys(model);
  EXPECT_EQ(keys.at("token_type")[8], 1);
  EXPECT_EQ(keys.at("scores")[8], 0);
  EXPECT_EQ(keys.at("token_type")[2], 4);
}

TEST(GgufTokenizerTest, ASpaceIsAddedAsTheTokenizerAddsIt) {
  TinyModel gemma = WithByteFallback();
  gemma.Tokenizer(R"({"pre_tokenizer": {"type": "Split", "pattern": {"String": " "}}})");
  EXPECT_EQ(TokenizerKeys(gemma).at("add_space_prefix"), false);

  TinyModel llama = WithByteFallback();
  llama.Tokenizer(R"({"normalizer": {"type": "Sequence", "normalizers": [
      {"type": "Prepend", "prepend": "▁"},
      {"type": "Replace", "pattern": {"String": " "}, "content": "▁"}]}})");
  EXPECT_EQ(TokenizerKeys(llama).at("add_space_prefix"), true);
  EXPECT_THAT(llama.notes, IsEmpty());

  TinyModel mistral = WithByteFallback();
  mistral.Tokenizer(R"({"normalizer": null, "pre_tokenizer": {
      "type": "Metaspace", "replacement": "▁", "prepend_scheme": "first", "split": false}})");
  EXPECT_EQ(TokenizerKeys(mistral).at("add_space_prefix"), true);
  EXPECT_THAT(mistral.notes, ElementsAre(HasSubstr("after each added token")));
  mistral.other_files["chat_template.jinja"] = "{{ bos_token }}";
  EXPECT_EQ(TokenizerKeys(mistral).at("add_space_prefix"), false);
  EXPECT_THAT(mistral.notes, ElementsAre(HasSubstr("start a prompt with a space")));
}

TEST(GgufTokenizerTest, ThePostProcessorSaysWhatSurroundsAText) {
  TinyModel model("llama");
  model.other_files["tokenizer_config.json"] = R"({"add_bos_token": false, "bos_token": "b"})";
  model.Tokenizer(R"({"post_processor": {"type": "Sequence", "processors": [{"type": "ByteLevel"}, {
      "type": "TemplateProcessing",
      "single": [{"SpecialToken": {"id": "start"}}, {"Sequence": {"id": "A"}}],
      "special_tokens": {"start": {"ids": [2]}, "end": {"ids": [3]}}}]}})");
  const Json keys = TokenizerKeys(model);
  EXPECT_EQ(keys.at("add_bos_token"), true);
  EXPECT_EQ(keys.at("bos_token_id"), 2);
  EXPECT_EQ(keys.at("add_eos_token"), false);

  Json& parts = model.tokenizer["post_processor"]["processors"][1]["single"];
  parts.push_back(Json::parse(R"({"SpecialToken": {"id": "end"}})"));
  EXPECT_EQ(TokenizerKeys(model).at("add_eos_token"), true);
  parts[2] = parts[0];
  EXPECT_ERROR(model.Write(), "appends the token 2 while eos_token is 3");
  parts.push_back(Json(parts[0]));
  EXPECT_ERROR(model.Write(), "at most one");
}

TEST(GgufTokenizerTest, EveryTokenThatEndsAnAnswerIsNamed) {
  TinyModel model("llama");
  model.other_files = {{"tokenizer_config.json", R"({"eos_token": {"content": "<end>"}})"},
                       {"special_tokens_map.json", R"({"pad_token": "b", "bos_token": "ab"})"},
                       {"generation_config.json", R"({"eos_token_id": [5, 3, 50256, 6, 7]})"}};
  const Json keys = TokenizerKeys(model);
  EXPECT_EQ(keys.at("eos_token_id"), 3);
  EXPECT_EQ(keys.at("eot_token_id"), 5);
  EXPECT_EQ(keys.at("eom_token_id"), 6);
  EXPECT_EQ(keys.at("bos_token_id"), 2);
  EXPECT_EQ(keys.at("padding_token_id"), 1);
  EXPECT_THAT(model.notes, ElementsAre(HasSubstr("[7]")));

  EXPECT_ERROR(TinyModel("llama").Config(R"({"eos_token_id": null})").Write(), "eos_token");
}

TEST(GgufTokenizerTest, TheChatTemplateComesFromEitherFile) {
  TinyModel model("llama");
  const auto templates = [&model] { return KeysUnder(model.Read(), "tokenizer.chat_"); };
  EXPECT_EQ(templates(), Json::object());
  model.other_files["tokenizer_config.json"] = R"({"chat_template": [
      {"name": "tool_use", "template": "T"}, {"name": "default", "template": "D"}]})";
  EXPECT_EQ(templates(), Json::parse(R"({"template": "D", "template.tool_use": "T",
                                         "templates": ["tool_use"]})"));
  model.other_files["tokenizer_config.json"] = R"({"chat_template": "old"})";
  EXPECT_EQ(templates().at("template"), "old");
  model.other_files["chat_template.jinja"] = "new";
  EXPECT_EQ(templates().at("template"), "new");
}

// Each value of the two files is in turn replaced by values of other types.
TEST(GgufTokenizerTest, AValueOfTheWrongTypeNeverThrows) {
  TinyModel model = SplittingBy(WordPattern(R"(\p{N})"), false);
  model.Tokenizer(R"({"post_processor": {"type": "TemplateProcessing",
      "single": [{"SpecialToken": {"id": "start"}}, {"Sequence": {"id": "A"}}],
      "special_tokens": {"start": {"ids": [2]}}}})");
  model.Config(R"({"rope_scaling": {"type": "yarn", "factor": 2}})");
  for (Json* file : {&model.config, &model.tokenizer}) {
    const Json original = *file, leaves = original.flatten();
    std::set<std::string> places;
    for (const auto& [leaf, value] : leaves.items()) {
      for (Json::json_pointer place(leaf); !place.empty(); place.pop_back())
        places.insert(place.to_string());
    }
    for (const std::string& place : places) {
      for (const Json& value : Json::parse(R"([null, -1.5, "x", [[]], {"x": 1}])")) {
        (*file)[Json::json_pointer(place)] = value;
        EXPECT_NO_THROW(model.Write().IgnoreError()) << place << " = " << value;
        *file = original;
      }
    }
  }
}

}  // namespace
}  // namespace scull
