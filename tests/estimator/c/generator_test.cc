// Generating from C gives what transformers does, and refuses what it cannot use.
#include "scull/tests/estimator/c/handles.h"
#include "scull/tests/estimator/generation/greedy_cases.h"

namespace scull {
namespace {

using CGenerator = std::shared_ptr<ScullGenerator>;

absl::StatusOr<CGenerator> LoadGenerator(ScullGeneratorOptions options = {.precision = "float32"}) {
  options.size = sizeof options;
  return Make(scull_generator_free, scull_generator_load, DecoderFolder("llama").c_str(), &options);
}

absl::StatusOr<std::shared_ptr<ScullAnswers>> AnswersTo(const CGenerator& generator,
                                                        std::vector<ScullRequest> requests) {
  for (ScullRequest& request : requests) request.size = sizeof request;
  return Make(scull_answers_free, scull_generator_run, generator.get(), requests.data(),
              requests.size());
}

Ints IdsIn(const ScullAnswer* answer) {
  return {answer->token_ids, answer->token_ids + answer->token_count};
}

class CGeneratorTest : public testing::Test {
 protected:
  void SetUp() override {
    if (!SCULL_WITH_IMPORTERS) GTEST_SKIP() << "this build has no importers";
    ASSERT_OK_AND_ASSIGN(generator_, LoadGenerator());
  }

  CGenerator generator_;
};

TEST_F(CGeneratorTest, AnswersAndStreamsSeveralRequests) {
  const ScullMessage messages[] = {{"system", kGreedySystem}, {"user", kGreedyText}};
  std::string streamed;
  const auto keep = [](const char* piece, size_t bytes, void* context) -> int32_t {
    static_cast<std::string*>(context)->append(piece, bytes);
    return 0;
  };
  const char* const stop_text = "#A";
  const int64_t stop_id = Greedy("raw").ids[2];
  ASSERT_OK_AND_ASSIGN(
      const auto answers,
      AnswersTo(generator_,
                {{.text = kGreedyText,
                  .max_tokens = kGreedyTokens,
                  .on_text = keep,
                  .context = &streamed},
                 {.messages = messages, .message_count = 2, .max_tokens = kGreedyTokens},
                 {.messages = messages,
                  .message_count = 2,
                  .stop_texts = &stop_text,
                  .stop_text_count = 1},
                 {.text = kGreedyText, .stop_ids = &stop_id, .stop_id_count = 1},
                 {.text = kGreedyText, .on_text = [](const char*, size_t, void*) { return 1; }}}));
  generator_.reset();  // The answers need no other handle.
  const auto at = [&](size_t index) { return scull_answers_at(answers.get(), index); };
  EXPECT_EQ(streamed, Greedy("raw").text);
  EXPECT_EQ(IdsIn(at(1)), Greedy("chat").ids);
  EXPECT_EQ(std::string(at(1)->text, at(1)->text_bytes), Greedy("chat").text);
  EXPECT_EQ(at(1)->prompt_tokens, Greedy("chat").prompt.size());
  EXPECT_EQ(at(1)->stop_reason, SCULL_STOP_MAX_TOKENS);
  EXPECT_EQ(at(2)->stop_reason, SCULL_STOP_TEXT);
  EXPECT_EQ(at(3)->stop_reason, SCULL_STOP_TOKEN);
  EXPECT_EQ(at(3)->token_count, 3);
  EXPECT_EQ(at(4)->stop_reason, SCULL_STOP_CANCELLED);
  EXPECT_EQ(at(5), nullptr);
}

TEST_F(CGeneratorTest, SamplesByItsOptions) {
  const double hot = 3, none = 0;
  const int64_t one = 1;
  const ScullRequest sampled{.text = kGreedyText, .max_tokens = kGreedyTokens, .temperature = &hot};
  std::vector<ScullRequest> requests(5, sampled);
  requests[2].seed = 1;
  requests[3].top_k = &one;
  requests[4].top_p = &none;
  ASSERT_OK_AND_ASSIGN(const auto answers, AnswersTo(generator_, requests));
  const auto ids = [&](size_t index) { return IdsIn(scull_answers_at(answers.get(), index)); };
  EXPECT_EQ(ids(0), ids(1));
  EXPECT_NE(ids(0), ids(2));
  EXPECT_EQ(ids(3), Greedy("raw").ids);
  EXPECT_EQ(ids(4), Greedy("raw").ids);
}

TEST_F(CGeneratorTest, TakesAnArrayOfALaterReleasesRequests) {
  struct Later {
    ScullRequest known;
    int64_t added;
  };
  const Later one{{.size = sizeof(Later), .text = kGreedyText, .max_tokens = kGreedyTokens}, 0};
  Later requests[] = {one, one};
  const auto run = [&] {
    return Make(scull_answers_free, scull_generator_run, generator_.get(), &requests[0].known, 2);
  };
  EXPECT_EQ(IdsIn(scull_answers_at(run().value().get(), 1)), Greedy("raw").ids);
  requests[1].added = 1;
  EXPECT_ERROR(run(), "requests[1]", "newer");
}

TEST_F(CGeneratorTest, RefusesWhatItCannotUse) {
  const ScullMessage no_content{"user", nullptr};
  const std::string long_text(300, 'a');
  EXPECT_ERROR(AnswersTo(nullptr, {{.text = "a"}}), "generator is NULL");
  EXPECT_ERROR(AnswersTo(generator_, {}), "no requests");
  EXPECT_ERROR(AnswersTo(generator_, {{.max_tokens = 1}}), "either a text or messages");
  EXPECT_ERROR(AnswersTo(generator_, {{.message_count = 1}}), "messages is NULL");
  EXPECT_ERROR(AnswersTo(generator_, {{.messages = &no_content, .message_count = 1}}),
               "content is NULL");
  EXPECT_ERROR(AnswersTo(generator_, {{.text = "a", .stop_text_count = 1}}), "stop_texts is NULL");
  EXPECT_ERROR(AnswersTo(generator_, {{.text = "a", .max_tokens = -1}}), "max_tokens is -1");
  EXPECT_ERROR(AnswersTo(generator_, {{.text = long_text.c_str()}}), "code 1", "context holds 256");
  EXPECT_ERROR(LoadGenerator({.weight_bits = 5}), "weight_bits is 5");
  EXPECT_ERROR(LoadGenerator({.most_sequences = -1}), "most_sequences is -1");
  EXPECT_OK(AnswersTo(LoadGenerator({.weight_bits = 4}).value(), {{.text = "a", .max_tokens = 2}}));
}

TEST_F(CGeneratorTest, IgnoresTheSettingsThatItIsToldTo) {
  const TempDir dir;
  const std::string folder = CopyOfDecoder("llama", dir);
  SetFileContents(folder + "/generation_config.json", R"({"min_p": 0.1, "num_beams": 4})");
  const auto load = [&](const char* ignored) {
    const ScullGeneratorOptions options{.size = sizeof options, .ignored_settings = ignored};
    return Make(scull_generator_free, scull_generator_load, folder.c_str(), &options);
  };
  EXPECT_ERROR(load(nullptr), "sets 'min_p', 'num_beams'");
  EXPECT_OK(load("num_beams,min_p"));
}

}  // namespace
}  // namespace scull
