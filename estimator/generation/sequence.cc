#include "scull/estimator/generation/sequence.h"

#include <algorithm>
#include <chrono>
#include <ranges>

#include "scull/io/data/chat/chat_tokens.h"
#include "scull/io/data/language/token_rows.h"

namespace scull {
namespace {

absl::StatusOr<std::vector<int64_t>> TokensOf(const Prompt& prompt, const Language& language) {
  if (const auto* conversation = std::get_if<Conversation>(&prompt)) {
    SCULL_RETURN_IF_ERROR(language.chat_template.status());
    return EncodeChatPrompt(language.tokenizer, *language.chat_template, *conversation);
  }
  if (const auto* text = std::get_if<std::string>(&prompt))
    return EncodeStart(language.tokenizer, *text);
  return std::get<std::vector<int64_t>>(prompt);
}

absl::Status CheckPrompt(const std::vector<int64_t>& tokens, int64_t context, int64_t vocabulary) {
  if (tokens.empty()) return InvalidArgument("the prompt has no tokens");
  if (std::ssize(tokens) >= context) {
    return absl::OutOfRangeError(Text("the prompt has ", tokens.size(),
                                      " tokens, but the model's context holds ", context,
                                      " with the answer; shorten the prompt"));
  }
  for (const int64_t id : tokens) {
    if (id < 0 || id >= vocabulary)
      return InvalidArgument("the prompt has the id ", id, ", expected 0 to ", vocabulary - 1);
  }
  return {};
}

// Some tokenisers drop the space at the start of a text, which a continuation needs. So its stream
// has already been given one of the prompt's tokens: the last that is whole characters by itself.
TextStream StreamAfter(const std::vector<int64_t>& prompt, const Tokenizer& tokenizer) {
  for (const int64_t id : prompt | std::views::reverse) {
    TextStream stream(tokenizer);
    const std::string given = stream.Add(id).value_or("");
    if (!given.empty() && given == tokenizer.Decode({&id, 1}).value_or("")) return stream;
  }
  return TextStream(tokenizer);
}

}  // namespace

absl::StatusOr<Sequence> Sequence::Start(const GenerationRequest& request, const Language& language,
                                         const ModelDefaults& defaults, int64_t vocabulary) {
  SCULL_ASSIGN_OR_RETURN(const AnswerRules rules, AnswerRules::Of(request.options, defaults));
  SCULL_ASSIGN_OR_RETURN(std::vector<int64_t> prompt, TokensOf(request.prompt, language));
  SCULL_RETURN_IF_ERROR(CheckPrompt(prompt, language.most_tokens, vocabulary));
  TextStream text = std::holds_alternative<Conversation>(request.prompt)
                        ? TextStream(language.tokenizer)
                        : StreamAfter(prompt, language.tokenizer);
  return Sequence(std::move(prompt), rules, language.most_tokens, std::move(text), request.on_text);
}

Sequence::Sequence(std::vector<int64_t> prompt, const AnswerRules& rules, int64_t context,
                   TextStream text, TextSink on_text)
    : tokens_(std::move(prompt)),
      rules_(rules),
      most_tokens_(std::min(context, std::ssize(tokens_) + std::min(rules.max_tokens, context))),
      text_(std::move(text)),
      filter_(rules.stop_texts),
      on_text_(std::move(on_text)),
      answer_{.prompt_tokens = std::ssize(tokens_)} {}

void Sequence::Advance(double seconds, std::span<const float> logits) {
  double& total = answer_.token_ids.empty() ? answer_.prompt_seconds : answer_.decoding_seconds;
  total += seconds;
  if (logits.empty()) return;
  const auto start = std::chrono::steady_clock::now();
  std::vector<float> penalized;
  if (rules_.repetition_penalty != 1) {
    penalized = WithRepetitionPenalty(logits, tokens_, rules_.repetition_penalty);
    logits = penalized;
  }
  const absl::StatusOr<int64_t> token = ChooseToken(logits, rules_.sampling, std::ssize(tokens_));
  total += std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  status_.Update(token.ok() ? Append(*token) : token.status());
}

absl::Status Sequence::Append(int64_t token) {
  tokens_.push_back(token);
  answer_.token_ids.push_back(token);
  const bool is_stop_token = std::ranges::count(rules_.stop_ids, token) > 0;
  const bool is_last = is_stop_token || std::ssize(tokens_) == most_tokens_;

  std::string piece;
  if (!is_stop_token) {
    SCULL_ASSIGN_OR_RETURN(piece, text_.Add(token));
  }
  if (is_last) {
    SCULL_ASSIGN_OR_RETURN(const std::string rest, text_.Finish());
    piece += rest;
  }
  piece = filter_.Add(piece);
  if (is_last) piece += filter_.Finish();
  const bool is_wanted = Give(piece);

  has_stopped_ = is_last || filter_.has_stopped() || !is_wanted;
  if (filter_.has_stopped()) {
    answer_.stop_reason = StopReason::kStopText;
  } else if (is_stop_token) {
    answer_.stop_reason = StopReason::kStopToken;
  } else if (std::ssize(answer_.token_ids) == rules_.max_tokens) {
    answer_.stop_reason = StopReason::kMaxTokens;
  } else {
    answer_.stop_reason = is_last ? StopReason::kContextFull : StopReason::kCancelled;
  }
  return {};
}

bool Sequence::Give(const std::string& piece) {
  answer_.text += piece;
  return piece.empty() || !on_text_ || on_text_(piece);
}

absl::StatusOr<Answer> Sequence::Result() && {
  SCULL_RETURN_IF_ERROR(status_);
  return std::move(answer_);
}

}  // namespace scull
