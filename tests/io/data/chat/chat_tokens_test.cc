#include "scull/io/data/chat/chat_tokens.h"

#include "absl/strings/str_replace.h"
#include "scull/tests/io/data/chat/cases.h"
#include "scull/tests/support/matchers.h"

namespace scull {
namespace {

using chat_cases::Json, chat_cases::Section, chat_cases::SourceNamed, chat_cases::TokenizerNamed;

std::vector<int64_t> IdsNamed(const Tokenizer& tokenizer, const std::vector<std::string>& tokens) {
  std::vector<int64_t> ids;
  for (const std::string& token : tokens) ids.push_back(tokenizer.IdOf(token).value());
  return ids;
}

// The conversation's text, with each run of trained tokens in «».
absl::StatusOr<std::string> Shown(const std::string& source,
                                  const std::vector<ChatMessage>& messages,
                                  const std::vector<std::string>& stops = {"</s>"},
                                  const Tokenizer& tokenizer = TokenizerNamed("byte level")) {
  SCULL_ASSIGN_OR_RETURN(const ChatTemplate parsed, chat_cases::Parsed(source));
  SCULL_ASSIGN_OR_RETURN(const Conversation conversation, Conversation::FromMessages(messages));
  SCULL_ASSIGN_OR_RETURN(const ChatTokens tokens,
                         EncodeChat(tokenizer, parsed, IdsNamed(tokenizer, stops), conversation));
  std::string shown;
  for (size_t i = 0; i < tokens.ids.size(); ++i) {
    const std::string text = tokenizer.Decode({&tokens.ids[i], 1}, true).value();
    shown += tokens.trained[i] ? Text("«", text, "»") : text;
  }
  return absl::StrReplaceAll(shown, {{"»«", ""}});
}

// A template that prints `turn` for each message `m`, and has `prompt` as its generation prompt.
std::string Simple(const std::string& turn, const std::string& prompt = "assistant:") {
  return Text("{% for m in messages %}", turn, "{% endfor %}{% if add_generation_prompt %}", prompt,
              "{% endif %}");
}

const std::vector<ChatMessage> kTwoRounds = {
    {"user", "1"}, {"assistant", "2"}, {"user", "3"}, {"assistant", "4"}};

TEST(ChatTokensTest, GivesTheIdsAndTheMaskOfTransformersWithoutItsMarks) {
  int compared = 0;
  for (const Json& chat : Section("chats")) {
    if (chat["text"].is_null()) continue;
    SCOPED_TRACE(chat["template"].dump() + chat["conversation"].dump());
    const std::string source =
        absl::StrReplaceAll(SourceNamed(chat["template"]),
                            {{" generation ", " if true "}, {" endgeneration ", " endif "}});
    ASSERT_OK_AND_ASSIGN(const ChatTemplate parsed, chat_cases::Parsed(source));
    const Tokenizer tokenizer = TokenizerNamed(chat["tokenizer"]);
    const Conversation conversation = chat_cases::ConversationNamed(chat["conversation"]);

    const absl::StatusOr<ChatTokens> encoded =
        EncodeChat(tokenizer, parsed, IdsNamed(tokenizer, Section("stops")), conversation);
    const bool has_calls = chat["conversation"].dump().find("calls") != std::string::npos;
    if (has_calls && source.find("tool_calls") == std::string::npos) {
      EXPECT_ERROR(encoded, "does not write");  // Where transformers drops the calls.
      continue;
    }
    ASSERT_OK_AND_ASSIGN(const ChatTokens tokens, encoded);
    EXPECT_EQ(tokens.ids, chat["ids"].get<std::vector<int64_t>>());
    std::string trained;
    for (const bool is_trained : tokens.trained) trained += is_trained ? '1' : '0';
    EXPECT_EQ(trained, chat["trained"].get<std::string>());
    EXPECT_EQ(EncodeChatPrompt(tokenizer, parsed, conversation).value(),
              chat["prompt_ids"].get<std::vector<int64_t>>());
    ++compared;
  }
  EXPECT_GT(compared, 50);
}

TEST(ChatTokensTest, TrainsNeitherTheHeaderNorTheNewlineAfterTheEnd) {
  EXPECT_EQ(Shown(SourceNamed("reasoning"), kTwoRounds, {"<|im_end|>"}).value(),
            "<|im_start|>user\n1<|im_end|>\n<|im_start|>assistant\n«2<|im_end|>»\n"
            "<|im_start|>user\n3<|im_end|>\n"
            "<|im_start|>assistant\n«<think>\n\n</think>\n\n4<|im_end|>»\n");
}

TEST(ChatTokensTest, AGenerationPromptMayOpenTheReasoning) {
  const std::string source = Simple("{{ m.role }}:{{ m.content }}</s>", "assistant:<think>");
  EXPECT_EQ(Shown(source, {{"user", "1"}, {"assistant", "2"}}).value(),
            "user:1</s>assistant:«2</s>»");
  EXPECT_EQ(Shown(source, {{"user", "1"}, {"assistant", "<think>2"}}).value(),
            "user:1</s>assistant:<think>«2</s>»");
}

TEST(ChatTokensTest, TheAssistantMaySpeakFirst) {
  const std::vector<ChatMessage> messages = {{"assistant", "1"}, {"user", "2"}};
  EXPECT_EQ(Shown("<s>" + Simple("{{ m.role }}:{{ m.content }}</s>"), messages).value(),
            "<s>assistant:«1</s>»user:2</s>");
  EXPECT_ERROR(Shown(Simple("{{ m.content }}</s>", ""), messages), "message 1", "has no header");
}

TEST(ChatTokensTest, AHeaderThatSwallowsSpacesIsNotTrained) {
  Json file = chat_cases::Named("tokenizers", "byte level")["file"];
  for (Json& token : file["added_tokens"]) token["rstrip"] = true;
  const std::string source = Simple("<s>{{ m.content }}</s>", "<s>");
  EXPECT_EQ(Shown(source, {{"user", "1"}, {"assistant", " 2"}}, {"</s>"},
                  Tokenizer::FromJson(file.dump()).value())
                .value(),
            "<s>1</s><s>«2</s>»");
}

TEST(ChatTokensTest, RefusesATurnThatNoStopTokenEnds) {
  EXPECT_ERROR(Shown(SourceNamed("chatml"), kTwoRounds), "message 2", "stop tokens (</s>)");
  EXPECT_ERROR(Shown(SourceNamed("chatml"), kTwoRounds, {}), "no stop token");
  // Here a stop token does follow, but only after the user's text.
  EXPECT_ERROR(Shown(SourceNamed("role_tags"), {{"user", "1"}, {"assistant", "2"}, {"user", "3"}}),
               "message 2", "stop tokens (</s>)");
  // And here it is only quoted, by the user or by the assistant.
  EXPECT_ERROR(Shown(SourceNamed("chatml"), {{"user", "1"}, {"assistant", "2"}, {"user", "</s>3"}}),
               "stop tokens");
  EXPECT_ERROR(Shown(SourceNamed("chatml"), {{"user", "1"}, {"assistant", "2</s>"}}),
               "stop tokens");
}

TEST(ChatTokensTest, TheEndOfAToolsResultDoesNotEndItsCall) {
  const Tokenizer tokenizer = TokenizerNamed("byte level");
  // The result has no text to mark, and <|eom_id|>, which ends the call, is not a stop token here.
  EXPECT_ERROR(
      EncodeChat(tokenizer, chat_cases::Parsed(SourceNamed("headers")).value(),
                 IdsNamed(tokenizer, {"<|eot_id|>"}), chat_cases::ConversationNamed("tool calls")),
      "message 3", "stop tokens (<|eot_id|>)");
}

TEST(ChatTokensTest, RefusesWhatItCannotFind) {
  const std::string turn = "{{ m.role }}:{{ m.content }}</s>";
  EXPECT_ERROR(Shown(Simple(turn), {{"user", "1"}}), "no message of the assistant");
  EXPECT_ERROR(Shown(Simple(turn, "bot:"), kTwoRounds), "turn of message 2",
               "does not start with the template's generation prompt");
  EXPECT_ERROR(Shown(Simple("{{ m.role }}:{{ m.content if m.role == 'user' }}</s>"), kTwoRounds),
               "does not print its content");
  EXPECT_ERROR(
      Shown(Simple("{{ m.role }}:{{ m.content }}{{ m.content | length }}</s>"), kTwoRounds),
      "depends on that message's text");
  EXPECT_ERROR(Shown("{% set messages = messages[::-1] %}" + Simple(turn), kTwoRounds),
               "cannot find the assistant's turn");
  EXPECT_ERROR(Shown(Simple(turn), std::vector<ChatMessage>(2'001, {"assistant", ""})),
               "2001 messages");
}

TEST(ChatTokensTest, RefusesAnEmptyPrompt) {
  EXPECT_ERROR(EncodeChatPrompt(TokenizerNamed("byte level"), chat_cases::Parsed("").value(),
                                Conversation::FromMessages({{"user", "1"}}).value()),
               "no tokens");
}

}  // namespace
}  // namespace scull
