// A Sequence is fed logits that choose given tokens, so these tests need no model to agree.
#include "scull/estimator/generation/sequence.h"

#include "scull/tests/estimator/generation/greedy_cases.h"
#include "scull/tests/support/matchers.h"

namespace scull {
namespace {

using testing::ElementsAre;

constexpr int64_t kVocabulary = 260, kEnd = 3;

class SequenceTest : public testing::Test {
 protected:
  std::vector<int64_t> Bytes(const std::string& text) const {
    return IdsOf(language_.tokenizer.Encode(text, {.special_tokens = false}).value());
  }

  // The model goes on with `ids` until the sequence ends.
  Answer Run(const std::vector<int64_t>& ids, const GenerationOptions& options = {}) {
    pieces_.clear();
    const auto keep = [&](std::string_view piece) { return pieces_.emplace_back(piece) != "!"; };
    Sequence sequence =
        Sequence::Start({prompt_, options, keep}, language_, {.stop_ids = {kEnd}}, kVocabulary)
            .value();
    for (size_t i = 0; !sequence.has_ended(); ++i) {
      std::vector<float> logits(kVocabulary);
      logits[ids.at(i)] = 1;
      sequence.Advance(1, logits);
    }
    return std::move(sequence).Result().value();
  }

  Language language_{Tokenizer::Load(DecoderFolder("llama") + "/tokenizer.json").value(),
                     absl::NotFoundError("no template"),
                     {kEnd},
                     64};
  std::string prompt_ = "é";
  std::vector<std::string> pieces_;
};

TEST_F(SequenceTest, StreamsWholeCharactersAndLeavesOutTheStopToken) {
  const Answer answer = Run(Bytes("a€😀<|end|>b"));
  EXPECT_THAT(pieces_, ElementsAre("a", "€", "😀"));
  EXPECT_EQ(answer.text, "a€😀");
  EXPECT_EQ(answer.token_ids, Bytes("a€😀<|end|>"));
  EXPECT_EQ(answer.stop_reason, StopReason::kStopToken);
  // Each run took a second, and choosing a token takes next to nothing.
  EXPECT_NEAR(answer.prompt_tokens_per_second(), 3, 0.3);
  EXPECT_NEAR(answer.tokens_per_second(), 1, 0.1);
}

TEST_F(SequenceTest, GivesNoPartOfACharacterThatTheLimitCuts) {
  const Answer answer = Run(Bytes("a😀"), {.max_tokens = 3});
  EXPECT_THAT(pieces_, ElementsAre("a", "\uFFFD"));
  EXPECT_EQ(answer.stop_reason, StopReason::kMaxTokens);
}

TEST_F(SequenceTest, ATextThatHasItsStartTokenGetsNoSecond) {
  const int64_t plain = Run({kEnd}).prompt_tokens;
  prompt_ = "<s>" + prompt_;
  EXPECT_EQ(Run({kEnd}).prompt_tokens, plain);
}

TEST_F(SequenceTest, TheModelsRepetitionPenaltyLowersEachEarlierTokenOnce) {
  const ModelDefaults defaults = ModelDefaults::Read(
      {.metadata = {{"huggingface.generation_config.json", R"({"repetition_penalty": 2})"}}},
      {kEnd});
  // Token 7 is in the prompt twice, and token 8 is not in it.
  const auto chosen = [&](float of_seven, float of_eight, const GenerationOptions& options = {}) {
    Sequence sequence =
        Sequence::Start({Ints{7, 7}, options}, language_, defaults, kVocabulary).value();
    std::vector<float> logits(kVocabulary, -100);
    logits[7] = of_seven;
    logits[8] = of_eight;
    sequence.Advance(1, logits);
    return sequence.tokens().back();
  };
  EXPECT_EQ(chosen(3, 2), 8);
  EXPECT_EQ(chosen(5, 2), 7);
  EXPECT_EQ(chosen(-2, -3), 8);
  EXPECT_EQ(chosen(-1, -3), 7);
  EXPECT_EQ(chosen(3, 2, {.repetition_penalty = 1}), 7);
}

TEST_F(SequenceTest, HoldsBackOnlyWhatMayBecomeAStopText) {
  const GenerationOptions options{.stop_texts = {"zz", "ab€"}};
  const Answer stopped = Run(Bytes("xabcaab€y"), options);
  EXPECT_THAT(pieces_, ElementsAre("x", "abc", "a"));
  EXPECT_EQ(stopped.text, "xabca");
  EXPECT_EQ(stopped.stop_reason, StopReason::kStopText);
  EXPECT_EQ(Run(Bytes("xab<|end|>"), options).text, "xab");
}

TEST_F(SequenceTest, StopsAtTheCallersTokensAndWhenTheSinkAsks) {
  const Answer answer =
      Run(Bytes("a<|end|>b.c"), {.stop_ids = Bytes("."), .ignores_model_stop_ids = true});
  EXPECT_EQ(answer.text, "ab");
  EXPECT_EQ(answer.stop_reason, StopReason::kStopToken);
  const Answer cancelled = Run(Bytes("a!b"));
  EXPECT_EQ(cancelled.text, "a!");
  EXPECT_EQ(cancelled.stop_reason, StopReason::kCancelled);
}

TEST_F(SequenceTest, AContinuationKeepsTheSpaceThatATextsStartWouldLose) {
  language_.tokenizer = Tokenizer::FromJson(R"({
    "model": {"type": "Unigram", "unk_id": 0, "vocab": [["?", 0], ["▁good", -1], ["▁day", -1]]},
    "pre_tokenizer": {"type": "Metaspace", "replacement": "▁", "prepend_scheme": "always"},
    "decoder": {"type": "Metaspace", "replacement": "▁", "prepend_scheme": "always"}})")
                            .value();
  prompt_ = "good";
  EXPECT_EQ(Run({2, 2, kEnd}).text, " day day");
}

TEST(AnswerRules, TakesFromTheModelWhatTheCallerLeavesOpen) {
  const auto rules = [](const std::string& file, const GenerationOptions& options = {}) {
    const ModelInfo info{.metadata = {{"huggingface.generation_config.json", file}}};
    const AnswerRules chosen = AnswerRules::Of(options, ModelDefaults::Read(info, {})).value();
    const Sampling& sampling = chosen.sampling;
    return Text(sampling.temperature, " ", sampling.top_k, " ", sampling.top_p, " ",
                chosen.max_tokens);
  };
  const std::string all =
      R"({"do_sample": true, "temperature": 0.5, "top_k": 20, "top_p": 0.75, "max_new_tokens": 9})";
  EXPECT_EQ(rules(all), "0.5 20 0.75 9");
  EXPECT_EQ(rules(all, {.max_tokens = 5, .temperature = 0, .top_k = 0, .top_p = 1}), "0 0 1 5");
  EXPECT_EQ(rules(R"({"temperature": 0.5})"), "0 0 1 1024");
  EXPECT_EQ(rules("{}", {.top_p = 0.5}), "1 0 0.5 1024");
  EXPECT_EQ(rules(R"({"do_sample": true, "top_k": -1, "top_p": "x", "temperature": null})"),
            "1 50 1 1024");
}

TEST(AnswerRules, RefusesOptionsThatAreOutOfRange) {
  EXPECT_ERROR(AnswerRules::Of({.max_tokens = 0}, {}), "max_tokens is 0");
  EXPECT_ERROR(AnswerRules::Of({.temperature = NAN}, {}), "temperature is");
  EXPECT_ERROR(AnswerRules::Of({.top_k = -1}, {}), "top_k is -1");
  EXPECT_ERROR(AnswerRules::Of({.top_p = 1.5}, {}), "top_p is 1.5");
  EXPECT_ERROR(AnswerRules::Of({.stop_texts = {""}}, {}), "empty");
  EXPECT_ERROR(AnswerRules::Of({.stop_texts = {"\xAC"}}, {}), "UTF-8");
}

}  // namespace
}  // namespace scull
