// Has the model that is being trained answer a few prompts of the validation rows; see
// language_job.h. It only reads the trainer's weights, so the run's bits do not depend on it.
#include <algorithm>

#include "scull/estimator/config/language/language_job.h"
#include "scull/estimator/generator.h"

namespace scull {
namespace {

constexpr size_t kSamples = 4;
// A row with a longer prompt is taken only if there is no other.
constexpr size_t kLongestPrompt = 256;
// The report shows this much of a prompt's end, and of an answer's start.
constexpr size_t kShownPromptTokens = 96, kShownAnswerTokens = 48;
// The start of a plain text serves as its prompt.
constexpr size_t kPromptTokensOfText = 24;

struct Question {
  Ints prompt, expected;
};

// The row's first answer, and what comes before it.
Question QuestionOf(const TokenRow& row) {
  const auto trained = row.trained.begin();
  const auto begin = row.is_plain_text
                         ? trained + std::min<int64_t>(kPromptTokensOfText, row.size() / 2)
                         : std::find(trained, row.trained.end(), true);
  const auto end = std::find(begin, row.trained.end(), false);
  const auto ids = row.ids.begin();
  return {{ids, ids + (begin - trained)}, {ids + (begin - trained), ids + (end - trained)}};
}

// They are spread over the rows, which may be sorted.
std::vector<Question> ChooseQuestions(const TokenRows& rows) {
  std::vector<const TokenRow*> suitable;
  for (const TokenRow& row : rows) {
    if (QuestionOf(row).prompt.size() <= kLongestPrompt) suitable.push_back(&row);
  }
  if (suitable.empty()) return {QuestionOf(*std::ranges::min_element(rows, {}, &TokenRow::size))};
  const size_t count = std::min(kSamples, suitable.size());
  std::vector<Question> questions;
  questions.reserve(count);
  for (size_t i = 0; i < count; ++i)
    questions.push_back(QuestionOf(*suitable[i * suitable.size() / count]));
  return questions;
}

absl::StatusOr<SampleAnswer> Shown(const Question& question, const Answer& answer,
                                   const Tokenizer& tokenizer) {
  const std::span<const int64_t> prompt = question.prompt, expected = question.expected;
  SampleAnswer sample{.answer = answer.text,
                      .has_ended = answer.stop_reason == StopReason::kStopToken};
  SCULL_ASSIGN_OR_RETURN(sample.prompt,
                         tokenizer.Decode(prompt.last(std::min(prompt.size(), kShownPromptTokens)),
                                          /*keeps_special_tokens=*/true));
  SCULL_ASSIGN_OR_RETURN(
      sample.expected,
      tokenizer.Decode(expected.first(std::min(expected.size(), kShownAnswerTokens))));
  if (prompt.size() > kShownPromptTokens) sample.prompt.insert(0, "... ");
  if (expected.size() > kShownAnswerTokens) sample.expected += " ...";
  return sample;
}

struct AnswerSampler {
  absl::StatusOr<std::vector<SampleAnswer>> operator()(const Trainer& trainer,
                                                       const RunConfig& config) const {
    SCULL_ASSIGN_OR_RETURN(const InferenceModel present, trainer.ToInferenceModel());
    SCULL_ASSIGN_OR_RETURN(const ImportedModel trained, model.WithTrained(present.weights, lora));
    GeneratorOptions options{.executor = TrainerOptionsOf(config).executor,
                             .most_sequences = std::ssize(questions)};
    options.executor.ranks = nullptr;  // Only rank 0 is here.
    SCULL_ASSIGN_OR_RETURN(Generator generator, Generator::Create(trained, options));
    std::vector<GenerationRequest> requests;
    for (const Question& question : questions) {
      requests.push_back(
          {question.prompt, {.max_tokens = int64_t{kShownAnswerTokens}, .temperature = 0}});
    }
    SCULL_ASSIGN_OR_RETURN(const std::vector<Answer> answers, generator.GenerateAll(requests));
    std::vector<SampleAnswer> samples;
    for (size_t i = 0; i < answers.size(); ++i) {
      SCULL_ASSIGN_OR_RETURN(samples.emplace_back(),
                             Shown(questions[i], answers[i], generator.language().tokenizer));
    }
    return samples;
  }

  ImportedModel model;
  std::optional<LoraOptions> lora;
  std::vector<Question> questions;
};

}  // namespace

decltype(RunConfig::sample_answers) MakeAnswerSampler(const JobData& data,
                                                      const ConfigContext& context) {
  if (data.validation_tokens == nullptr) return {};
  return AnswerSampler{*context.imported, context.lora, ChooseQuestions(*data.validation_tokens)};
}

}  // namespace scull
