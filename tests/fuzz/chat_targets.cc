// The targets that read a chat template or a conversation.
#include "scull/io/data/chat/chat_tokens.h"
#include "scull/tests/fuzz/targets.h"
#include "scull/tests/io/data/chat/cases.h"

namespace scull {
namespace {

// The usual budget would outlast the fuzzer's patience under the sanitizers.
constexpr int64_t kSteps = 50'000;

absl::StatusOr<ChatTemplate> Parse(const std::string& source) {
  return ChatTemplate::Parse(source, {{"bos_token", "<s>"}, {"eos_token", "</s>"}},
                             {.date = "2024-07-06", .max_steps = kSteps});
}

absl::Status Encode(const ChatTemplate& chat_template, const Conversation& conversation) {
  static const Tokenizer tokenizer = chat_cases::TokenizerNamed("byte level");
  std::vector<int64_t> stop_ids;
  for (const std::string stop : chat_cases::Section("stops"))
    stop_ids.push_back(*tokenizer.IdOf(stop));
  SCULL_RETURN_IF_ERROR(EncodeChatPrompt(tokenizer, chat_template, conversation).status());
  return EncodeChat(tokenizer, chat_template, stop_ids, conversation).status();
}

absl::Status RunJinja(const std::string& source) {
  static const Conversation conversation = chat_cases::ConversationNamed("data");
  SCULL_ASSIGN_OR_RETURN(const ChatTemplate parsed, Parse(source));
  return parsed.Render(conversation).status();
}

absl::Status RunChatTemplate(const std::string& source) {
  static const Conversation conversation = chat_cases::ConversationNamed("tool calls");
  SCULL_ASSIGN_OR_RETURN(const ChatTemplate parsed, Parse(source));
  return Encode(parsed, conversation);
}

absl::Status RunConversation(const std::string& json) {
  static const ChatTemplate parsed = Parse(chat_cases::SourceNamed("chatml")).value();
  SCULL_ASSIGN_OR_RETURN(const Conversation conversation, Conversation::FromJson(json));
  return Encode(parsed, conversation);
}

}  // namespace

std::map<std::string, FuzzTarget> ChatFuzzTargets() {
  FuzzTarget jinja = {RunJinja}, chat_template = {RunChatTemplate};
  for (const auto& snippet : chat_cases::Section("snippets")) {
    if (!snippet["text"].is_null()) jinja.seeds.push_back(snippet["source"]);
  }
  for (const char* name : {"chatml", "headers", "moving_system", "reasoning"})
    chat_template.seeds.push_back(chat_cases::SourceNamed(name));
  FuzzTarget conversation = {
      RunConversation,
      {R"({"system": "s", "conversations": [{"from": "human", "value": "u"}, {"from": "gpt", "value": "a"}]})"}};
  for (const char* name : {"parts", "reasoning", "tool calls"})
    conversation.seeds.push_back(chat_cases::Named("conversations", name)["json"]);
  return {{"jinja", jinja}, {"chat_template", chat_template}, {"conversation", conversation}};
}

}  // namespace scull
