#include "scull/io/data/chat/chat_tokens.h"

#include <algorithm>

#include "scull/io/data/chat/jinja/strings.h"
#include "scull/io/data/chat/messages.h"
#include "scull/io/data/chat/turns.h"

namespace scull {
namespace {

constexpr size_t kMostMessages = 2'000;

// Whether the token has anything of the text from `position` on. For one that starts earlier, white
// space does not count: a special token may swallow the spaces that follow it.
bool Reaches(const Token& token, std::string_view text, size_t position) {
  if (token.end <= position) return false;
  if (token.begin >= position) return true;
  return !jinja::Strip(text.substr(position, token.end - position), jinja::Ends::kLeft).empty();
}

absl::Status UnendedTurn(const Tokenizer& tokenizer, std::span<const int64_t> stop_ids,
                         const chat::Turn& turn) {
  std::vector<std::string> names;
  for (const int64_t id : stop_ids) names.push_back(tokenizer.TokenOf(id).value_or(Text(id)));
  return InvalidArgument("the chat template ends the assistant's turn of message ",
                         turn.message + 1, " with none of the model's stop tokens (",
                         NameList(names), "), so the model could not learn to stop");
}

// A template that passes over tool calls would teach the model to answer with nothing instead.
absl::Status CheckToolCallsAreWritten(const ChatTemplate& chat_template,
                                      const Conversation& conversation) {
  chat::Messages with = conversation.messages(), without = with;
  if (std::ranges::none_of(with.list, chat::CallsTools)) return {};
  for (size_t i = 0; i < with.list.size(); ++i) {
    if (!chat::CallsTools(with.list[i])) continue;
    with.list[i] = chat::WithContent(with.list[i], "");
    without.list[i] = chat::WithoutToolCalls(with.list[i]);
  }
  const absl::StatusOr<std::string> text = chat_template.Render(Conversation(std::move(with)));
  if (!text.ok() || text != chat_template.Render(Conversation(std::move(without)))) return {};
  return InvalidArgument(
      "the conversation has tool_calls, which this model's chat template does not write; use a "
      "model that calls tools, or put the calls in the messages' content");
}

}  // namespace

absl::StatusOr<ChatTokens> EncodeChat(const Tokenizer& tokenizer, const ChatTemplate& chat_template,
                                      std::span<const int64_t> stop_ids,
                                      const Conversation& conversation, size_t prompt_messages) {
  if (stop_ids.empty()) return InvalidArgument("the model has no stop token to end a turn with");
  if (conversation.size() > kMostMessages) {
    return InvalidArgument("the conversation has ", conversation.size(), " messages, and may have ",
                           kMostMessages);
  }
  SCULL_RETURN_IF_ERROR(CheckToolCallsAreWritten(chat_template, conversation));
  SCULL_ASSIGN_OR_RETURN(const std::string text, chat_template.Render(conversation));
  SCULL_ASSIGN_OR_RETURN(std::vector<chat::Turn> turns,
                         chat::FindAssistantTurns(chat_template, conversation, text));
  std::erase_if(turns, [&](const chat::Turn& turn) {
    return turn.message < prompt_messages || conversation.is_weightless(turn.message);
  });
  if (turns.empty())
    return InvalidArgument("the conversation has no message of the assistant to train on");
  SCULL_ASSIGN_OR_RETURN(const std::vector<Token> tokens,
                         tokenizer.Encode(text, {.special_tokens = false}));

  ChatTokens result = {IdsOf(tokens), std::vector<bool>(tokens.size(), false)};
  size_t next = 0;
  for (const chat::Turn& turn : turns) {
    while (next < tokens.size() && !Reaches(tokens[next], text, turn.begin)) ++next;
    for (bool has_ended = false; !has_ended; ++next) {
      if (next == tokens.size() || tokens[next].begin >= turn.limit)
        return UnendedTurn(tokenizer, stop_ids, turn);
      result.trained[next] = true;
      has_ended = std::ranges::find(stop_ids, tokens[next].id) != stop_ids.end() &&
                  Reaches(tokens[next], text, turn.text_end);
    }
  }
  return result;
}

absl::StatusOr<std::vector<int64_t>> EncodeChatPrompt(const Tokenizer& tokenizer,
                                                      const ChatTemplate& chat_template,
                                                      const Conversation& conversation) {
  SCULL_ASSIGN_OR_RETURN(const std::string text,
                         chat_template.Render(conversation, {.add_generation_prompt = true}));
  SCULL_ASSIGN_OR_RETURN(const std::vector<Token> tokens,
                         tokenizer.Encode(text, {.special_tokens = false}));
  if (tokens.empty()) return InvalidArgument("the chat template gives a prompt with no tokens");
  return IdsOf(tokens);
}

}  // namespace scull
