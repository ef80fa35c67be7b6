#include "scull/estimator/generator.h"

#include <map>

#include "scull/tests/estimator/generation/greedy_cases.h"
#include "scull/tests/support/matchers.h"

namespace scull {
namespace {

const GenerationOptions kGreedy{.max_tokens = kGreedyTokens, .ignores_model_stop_ids = true};

Generator Open(const std::string& folder, const GeneratorOptions& options = {}) {
  return Generator::Create(LoadLanguageModel(folder).value(), options).value();
}
Generator Llama(const GeneratorOptions& options = {}) {
  return Open(DecoderFolder("llama"), options);
}

Conversation Chat(const std::vector<ChatMessage>& later = {}) {
  std::vector<ChatMessage> messages = {{"system", kGreedySystem}, {"user", kGreedyText}};
  messages.insert(messages.end(), later.begin(), later.end());
  return Conversation::FromMessages(messages).value();
}

GenerationRequest Sampled(const Prompt& prompt, int64_t seed, int64_t tokens = 20) {
  return {prompt,
          {.max_tokens = tokens,
           .temperature = 1.5,
           .top_p = 0.9,
           .seed = seed,
           .ignores_model_stop_ids = true}};
}

void SetInConfig(const std::string& folder, const nlohmann::json& changes) {
  nlohmann::json config = nlohmann::json::parse(FileContents(folder + "/config.json"));
  config.update(changes);
  SetFileContents(folder + "/config.json", config.dump());
}

class FamilyTest : public testing::TestWithParam<const char*> {};

TEST_P(FamilyTest, GivesTheGreedyIdsOfTransformersAloneAndTogether) {
  const TempDir dir;
  const std::string folder = DecoderWithTokenizer(GetParam(), dir);
  std::vector<GenerationRequest> requests;
  for (size_t i = 0; i < 3; ++i) requests.push_back({Greedy(GetParam(), i).prompt, kGreedy});
  for (const GeneratorOptions& options :
       {GeneratorOptions{.most_sequences = 1}, GeneratorOptions{.longest_piece = 4}}) {
    ASSERT_OK_AND_ASSIGN(const auto answers, Open(folder, options).GenerateAll(requests));
    for (size_t i = 0; i < 3; ++i) EXPECT_EQ(answers[i].token_ids, Greedy(GetParam(), i).ids);
  }
}

INSTANTIATE_TEST_SUITE_P(Generator, FamilyTest, testing::ValuesIn(kDecoderFixtures),
                         [](const auto& test) { return std::string(test.param); });

// The tokeniser adds a start token to any text, and the template writes one too.
TEST(Generator, TextsAndChatsGetOneStartTokenAndTheAnswersOfTransformers) {
  const std::map<std::string, Prompt> prompts = {{"raw", kGreedyText}, {"chat", Chat()}};
  for (const auto& [name, prompt] : prompts) {
    std::string streamed;
    const auto keep = [&](std::string_view piece) { return !streamed.append(piece).empty(); };
    ASSERT_OK_AND_ASSIGN(const Answer answer, Llama().Generate({prompt, kGreedy, keep}));
    const GreedyCase expected = Greedy(name);
    EXPECT_EQ(answer.prompt_tokens, expected.prompt.size());
    EXPECT_EQ(answer.token_ids, expected.ids);
    EXPECT_EQ(answer.text, expected.text);
    EXPECT_EQ(streamed, expected.text);
  }
}

TEST(Generator, StopsAtAnyOfTheStopTokensInTheModelsFiles) {
  const TempDir dir;
  const std::string folder = CopyOfDecoder("llama", dir);
  const GreedyCase expected = Greedy("raw");
  SetFileContents(folder + "/generation_config.json",
                  Text(R"({"eos_token_id": [1, )", expected.ids[4], "]}"));
  ASSERT_OK_AND_ASSIGN(const Answer answer, Open(folder).Generate({kGreedyText}));
  EXPECT_EQ(answer.token_ids, Ints(expected.ids.begin(), expected.ids.begin() + 5));
  EXPECT_EQ(answer.stop_reason, StopReason::kStopToken);
}

TEST(Generator, LeavesDropoutOff) {
  const TempDir dir;
  const std::string folder = DecoderWithTokenizer("gpt2", dir);
  SetInConfig(folder, {{"resid_pdrop", 0.5}, {"embd_pdrop", 0.5}, {"attn_pdrop", 0.5}});
  const GreedyCase expected = Greedy("gpt2", 2);
  EXPECT_EQ(Open(folder).Generate({expected.prompt, kGreedy})->token_ids, expected.ids);
}

TEST(Generator, ASeedGivesOneAnswerOnAnyThreadsAndBesideAnyOthers) {
  const Ints alone = Llama({.executor = {.threads = 1}}).Generate(Sampled(Chat(), 7))->token_ids;
  ASSERT_OK_AND_ASSIGN(const auto answers,
                       Llama({.executor = {.threads = 3}})
                           .GenerateAll({Sampled("x", 1, 5), Sampled(Chat(), 8), Sampled(Chat(), 7),
                                         Sampled("other", 7, 30)}));
  EXPECT_EQ(answers[2].token_ids, alone);
  EXPECT_NE(answers[1].token_ids, alone);
}

TEST(Generator, SequencesJoinWaitAndLeaveBetweenSteps) {
  std::vector<GenerationRequest> requests;
  for (int64_t i = 0; i < 6; ++i) requests.push_back(Sampled(std::string(1 + 9 * i, 'a'), i, 12));
  Generator generator = Llama({.most_sequences = 3, .longest_piece = 16});
  std::map<int64_t, Ints> answers;
  const auto step = [&] {
    for (const auto& [ticket, answer] : generator.Step())
      answers[ticket] = answer.value().token_ids;
  };
  for (const GenerationRequest& request : requests) {
    ASSERT_OK(generator.Add(request));
    step();
  }
  EXPECT_ERROR(generator.Generate(requests[0]), "still has requests");
  generator.Cancel(1);  // It is running, and the next is waiting.
  generator.Cancel(4);
  while (!generator.is_idle()) step();
  EXPECT_EQ(answers.size(), 4);
  for (const int64_t ticket : {0, 2, 3, 5})
    EXPECT_EQ(answers[ticket], Llama().Generate(requests[ticket])->token_ids) << ticket;
}

TEST(Generator, AChatReusesItsEarlierTurnsEvenAfterAnotherChat) {
  Generator generator = Llama();
  ASSERT_OK_AND_ASSIGN(const auto first,
                       generator.GenerateAll({{"a", kGreedy}, {Chat(), kGreedy}}));
  EXPECT_EQ(first[1].reused_tokens, 0);
  const Conversation other =
      Conversation::FromMessages({{"system", "Be long."}, {"user", "Hi"}}).value();
  ASSERT_OK(generator.Generate({other, kGreedy}));

  const GenerationRequest next{Chat({{"assistant", "Big."}, {"user", "Why?"}}), kGreedy};
  ASSERT_OK_AND_ASSIGN(const Answer second, generator.Generate(next));
  EXPECT_EQ(second.reused_tokens, first[1].prompt_tokens);
  EXPECT_EQ(second.token_ids, Llama().Generate(next)->token_ids);

  Ints continued = Greedy("raw").prompt;
  ASSERT_OK_AND_ASSIGN(const Answer start, generator.Generate({continued, {.max_tokens = 5}}));
  continued.insert(continued.end(), start.token_ids.begin(), start.token_ids.end());
  ASSERT_OK_AND_ASSIGN(const Answer rest, generator.Generate({continued, {.max_tokens = 1}}));
  EXPECT_EQ(rest.reused_tokens, continued.size() - 1);
  EXPECT_EQ(rest.token_ids, Ints{Greedy("raw").ids[5]});
}

TEST(Generator, RefusesAPromptThatFillsTheContextAndStopsAnAnswerAtItsEnd) {
  const TempDir dir;
  Generator generator = Open(DecoderWithTokenizer("gpt2", dir));
  const absl::Status refusal = generator.Generate({Ints(40, 5)}).status();
  EXPECT_TRUE(absl::IsOutOfRange(refusal));
  EXPECT_ERROR(refusal, "the prompt has 40 tokens", "context holds 40");
  for (const int64_t length : {39, 30}) {
    ASSERT_OK_AND_ASSIGN(const Answer answer, generator.Generate({Ints(length, 5), kGreedy}));
    EXPECT_EQ(answer.token_ids.size(), 40 - length);
    EXPECT_EQ(answer.stop_reason, StopReason::kContextFull);
  }
}

// A cache for all of this context would take 1 GiB in each table, for each sequence.
TEST(Generator, TheCacheGrowsWithTheAnswerAndNotWithTheContext) {
  const TempDir dir;
  const std::string folder = CopyOfDecoder("llama", dir);
  SetInConfig(folder, {{"max_position_embeddings", 1 << 24}});
  GenerationRequest request = Sampled(Ints(200, 9), 3, int64_t{1} << 60);
  int pieces = 0;
  request.on_text = [&](std::string_view) { return ++pieces < 800; };
  Generator generator = Open(folder);
  ASSERT_OK_AND_ASSIGN(const Answer answer, generator.Generate(request));
  ASSERT_GT(answer.prompt_tokens + answer.token_ids.size(), 1'050);  // It began with 1,024.

  // Another generator reads all but the last tokens as a prompt, and must draw the same ones.
  Ints prompt(200, 9);
  prompt.insert(prompt.end(), answer.token_ids.begin(), answer.token_ids.end() - 10);
  EXPECT_EQ(Open(folder).Generate(Sampled(prompt, 3, 10))->token_ids,
            Ints(answer.token_ids.end() - 10, answer.token_ids.end()));
}

TEST(Generator, PromptsOfAnyLengthNeedFewPlans) {
  Generator generator = Llama();
  for (int64_t length = 1; length < 256; ++length)
    ASSERT_OK(generator.Generate({Ints(length, length), {.max_tokens = 2}}));
  // One token, 16 to 256, and the empty program that checks the executor's options.
  EXPECT_EQ(generator.executor().compilations(), 7);
}

TEST(Generator, KeepsNoSecondCopyOfTheWeightsUnlessAsked) {
  const auto largest_kept = [](Generator generator, int64_t tokens) {
    const PlanSummary plan = generator.Profile(20, tokens, 1).value();
    // What a profile leaves in the cache must do no harm.
    EXPECT_EQ(generator.Generate({kGreedyText, kGreedy})->token_ids, Greedy("raw").ids);
    size_t largest = 0;
    for (const auto& [key, bytes] : plan.kept_bytes) largest = std::max(largest, bytes);
    return largest;
  };
  constexpr size_t kSmallestMatrix = size_t{16} * 32 * 2;
  EXPECT_LT(largest_kept(Llama(), 1), kSmallestMatrix);
  EXPECT_LT(largest_kept(Llama(), 64), kSmallestMatrix);
  EXPECT_GE(largest_kept(Llama({.executor = {.passes = {.packed_bytes = 1 << 30}}}), 64),
            kSmallestMatrix);
}

TEST(Generator, RefusesBadRequestsAndStaysUsable) {
  const TempDir dir;
  Generator generator = Open(DecoderWithTokenizer("qwen3", dir));
  EXPECT_ERROR(generator.Generate({Ints()}), "no tokens");
  EXPECT_ERROR(generator.Generate({Chat()}), "no chat template");
  EXPECT_ERROR(generator.GenerateAll({{Ints{1}}, {Ints{1, 30}}}), "request 2", "the id 30");
  EXPECT_ERROR(generator.Profile(60, 5, 1), "context of 64");
  EXPECT_EQ(generator.Generate({Greedy("qwen3").prompt, kGreedy})->token_ids, Greedy("qwen3").ids);
}

TEST(Generator, RefusesBadOptionsAndModelsThatCannotGenerate) {
  ASSERT_OK_AND_ASSIGN(const ImportedModel model, LoadLanguageModel(DecoderFolder("llama")));
  EXPECT_ERROR(Generator::Create(model, {.most_sequences = 0}), "most_sequences is 0");
  EXPECT_ERROR(Generator::Create(model, {.longest_piece = 0}), "longest_piece is 0");
  EXPECT_ERROR(Generator::Create(model, {.executor = {.device = "nowhere"}}), "nowhere");
  EXPECT_ERROR(Generator::Create(*model.WithHead({Task::kFeatures})), "generat");
  EXPECT_ERROR(Generator::Create(*LoadLanguageModel(DecoderFolder("gpt2"))), "token");
}

TEST(Generator, AModelThatHasDivergedIsAnErrorAndNotAnAnswer) {
  ASSERT_OK_AND_ASSIGN(const ImportedModel model, LoadLanguageModel(DecoderFolder("llama")));
  const Tensor huge = *Tensor::FromValues({32}, std::vector<float>(32, 3e38F));
  ASSERT_OK_AND_ASSIGN(const auto diverged, model.WithTrained({{"model.norm.weight", huge}}, {}));
  EXPECT_ERROR(Generator::Create(diverged)->Generate({"a"}), "diverged");
}

}  // namespace
}  // namespace scull
