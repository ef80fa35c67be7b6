// This file implements the scull_generator functions of scull.h on a Generator.
#include "scull/estimator/generator.h"

#include "absl/strings/str_split.h"
#include "scull/estimator/c/boundary.h"
#include "scull/estimator/settings/precision.h"

struct ScullGenerator {
  scull::Generator generator;
};

// The views point into the answers.
struct ScullAnswers {
  std::vector<scull::Answer> answers;
  std::vector<ScullAnswer> views;
};

namespace scull {
namespace {

// The sizes that the structs had in their first release, and so the least that a caller may give.
constexpr size_t kFirstGeneratorOptionsSize =
    offsetof(ScullGeneratorOptions, most_sequences) + sizeof(int64_t);
constexpr size_t kFirstRequestSize = offsetof(ScullRequest, context) + sizeof(void*);

static_assert(static_cast<int>(StopReason::kStopToken) == SCULL_STOP_TOKEN &&
              static_cast<int>(StopReason::kStopText) == SCULL_STOP_TEXT &&
              static_cast<int>(StopReason::kMaxTokens) == SCULL_STOP_MAX_TOKENS &&
              static_cast<int>(StopReason::kContextFull) == SCULL_STOP_CONTEXT_FULL &&
              static_cast<int>(StopReason::kCancelled) == SCULL_STOP_CANCELLED);

absl::StatusOr<Prompt> PromptOf(const ScullRequest& given) {
  if ((given.text == nullptr) == (given.message_count == 0))
    return InvalidArgument("a request needs either a text or messages");
  if (given.text != nullptr) return Prompt(std::string(given.text));
  SCULL_REQUIRE_POINTER(given.messages);
  std::vector<ChatMessage> messages;
  for (const ScullMessage& message : std::span(given.messages, given.message_count)) {
    SCULL_REQUIRE_POINTER(message.role);
    SCULL_REQUIRE_POINTER(message.content);
    messages.push_back({message.role, message.content});
  }
  SCULL_ASSIGN_OR_RETURN(Conversation conversation, Conversation::FromMessages(messages));
  return Prompt(std::move(conversation));
}

absl::StatusOr<GenerationRequest> ReadRequest(const void* bytes) {
  ScullRequest given{};
  SCULL_RETURN_IF_ERROR(ReadOptions(bytes, kFirstRequestSize, &given, sizeof given));
  GenerationRequest request;
  SCULL_ASSIGN_OR_RETURN(request.prompt, PromptOf(given));
  GenerationOptions& options = request.options;
  if (given.max_tokens != 0) options.max_tokens = given.max_tokens;
  if (given.temperature != nullptr) options.temperature = *given.temperature;
  if (given.top_k != nullptr) options.top_k = *given.top_k;
  if (given.top_p != nullptr) options.top_p = *given.top_p;
  if (given.repetition_penalty != 0) options.repetition_penalty = given.repetition_penalty;
  options.seed = given.seed;
  for (size_t i = 0; i < given.stop_text_count; ++i) {
    SCULL_REQUIRE_POINTER(given.stop_texts);
    SCULL_REQUIRE_POINTER(given.stop_texts[i]);
    options.stop_texts.emplace_back(given.stop_texts[i]);
  }
  if (given.stop_id_count != 0) {
    SCULL_REQUIRE_POINTER(given.stop_ids);
    options.stop_ids.assign(given.stop_ids, given.stop_ids + given.stop_id_count);
  }
  if (given.on_text != nullptr) {
    request.on_text = [given](std::string_view piece) {
      return given.on_text(std::string(piece).c_str(), piece.size(), given.context) == 0;
    };
  }
  return request;
}

// The caller's struct may be of another release, so its own size is the distance between them.
absl::StatusOr<std::vector<GenerationRequest>> ReadRequests(const ScullRequest* requests,
                                                            size_t count) {
  if (count == 0) return InvalidArgument("there are no requests");
  SCULL_REQUIRE_POINTER(requests);
  std::vector<GenerationRequest> all;
  for (size_t i = 0; i < count; ++i) {
    absl::StatusOr<GenerationRequest> request =
        ReadRequest(reinterpret_cast<const char*>(requests) + i * requests->size);
    if (!request.ok()) return WithContext(request.status(), Text("requests[", i, "]"));
    all.push_back(*std::move(request));
  }
  return all;
}

ScullAnswer AnswerViewOf(const Answer& answer) {
  return {.text = answer.text.c_str(),
          .text_bytes = answer.text.size(),
          .token_ids = answer.token_ids.data(),
          .token_count = answer.token_ids.size(),
          .stop_reason = static_cast<int32_t>(answer.stop_reason),
          .prompt_tokens = answer.prompt_tokens,
          .reused_tokens = answer.reused_tokens,
          .prompt_tokens_per_s = answer.prompt_tokens_per_second(),
          .tokens_per_s = answer.tokens_per_second()};
}

}  // namespace
}  // namespace scull

using scull::Guard;
using scull::Made;

ScullStatus scull_generator_load(const char* path, const ScullGeneratorOptions* options,
                                 ScullGenerator** generator) {
  return Guard(__func__, generator, [&]() -> Made<ScullGenerator> {
    SCULL_REQUIRE_POINTER(path);
    ScullGeneratorOptions set{};
    SCULL_RETURN_IF_ERROR(
        scull::ReadOptions(options, scull::kFirstGeneratorOptionsSize, &set, sizeof set));
    scull::GeneratorOptions chosen;
    SCULL_ASSIGN_OR_RETURN(chosen.executor,
                           scull::ToExecutorOptions(set.device, set.threads, set.precision));
    if (set.most_sequences != 0) chosen.most_sequences = set.most_sequences;
    if (set.weight_bits != 0 && set.weight_bits != 8 && set.weight_bits != 4)
      return scull::InvalidArgument("options.weight_bits is ", set.weight_bits,
                                    ", expected 8 or 4");
    scull::ImportOptions loading{.weight_bits = static_cast<int>(set.weight_bits)};
    if (set.ignored_settings != nullptr)
      loading.ignored_settings = absl::StrSplit(set.ignored_settings, ',', absl::SkipEmpty());
    SCULL_ASSIGN_OR_RETURN(const auto model, scull::LoadLanguageModel(path, loading));
    if (set.precision == nullptr)
      chosen.executor.precision = scull::DefaultPrecision(model.report(), chosen.executor.device);
    SCULL_ASSIGN_OR_RETURN(auto made, scull::Generator::Create(model, chosen));
    return std::make_unique<ScullGenerator>(ScullGenerator{std::move(made)});
  });
}

void scull_generator_free(ScullGenerator* generator) { delete generator; }

ScullStatus scull_generator_run(ScullGenerator* generator, const ScullRequest* requests,
                                size_t count, ScullAnswers** answers) {
  return Guard(__func__, answers, [&]() -> Made<ScullAnswers> {
    SCULL_REQUIRE_POINTER(generator);
    SCULL_ASSIGN_OR_RETURN(const auto all, scull::ReadRequests(requests, count));
    auto made = std::make_unique<ScullAnswers>();
    SCULL_ASSIGN_OR_RETURN(made->answers, generator->generator.GenerateAll(all));
    for (const scull::Answer& answer : made->answers)
      made->views.push_back(scull::AnswerViewOf(answer));
    return made;
  });
}

const ScullAnswer* scull_answers_at(const ScullAnswers* answers, size_t index) {
  return answers != nullptr && index < answers->views.size() ? &answers->views[index] : nullptr;
}

void scull_answers_free(ScullAnswers* answers) { delete answers; }
