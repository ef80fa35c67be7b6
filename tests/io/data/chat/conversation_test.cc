#include "scull/io/data/chat/conversation.h"

#include "scull/io/data/chat/chat_template.h"
#include "scull/tests/support/matchers.h"

namespace scull {
namespace {

// What a template sees of it.
std::string Seen(const absl::StatusOr<Conversation>& conversation) {
  if (!conversation.ok()) return conversation.status().ToString();
  return ChatTemplate::Parse("{{ messages }} {{ tools }}")->Render(*conversation).value();
}

TEST(ConversationTest, EveryFormGivesTheSameMessages) {
  const std::string expected =
      "[{'role': 'system', 'content': 's'}, {'role': 'user', 'content': 'u'}, "
      "{'role': 'assistant', 'content': 'a'}] None";
  EXPECT_EQ(Seen(Conversation::FromMessages({{"system", "s"}, {"user", "u"}, {"assistant", "a"}})),
            expected);
  for (const char* json :
       {R"([{"role": "system", "content": "s"}, {"role": "user", "content": "u", "name": null},
            {"role": "assistant", "content": "first", "content": "a"}])",
        R"({"id": 7, "tools": null, "messages": [{"from": "system", "value": "s"},
            {"from": "human", "value": "u"}, {"from": "gpt", "value": "a"}]})",
        R"({"system": "s", "tools": "",
            "conversations": [{"from": "human", "value": "u"}, {"from": "gpt", "value": "a"}]})"})
    EXPECT_EQ(Seen(Conversation::FromJson(json)), expected) << json;
}

TEST(ConversationTest, ToolsMayBeAListOrItsJson) {
  const std::string messages = R"([{"role": "user", "content": "u"}])";
  const std::string expected = "[{'role': 'user', 'content': 'u'}] [{'z': 1, 'a': 1.0}]";
  EXPECT_EQ(Seen(Conversation::FromJson(messages, R"([{"z": 1, "a": 1.0}])")), expected);
  for (const char* tools : {R"([{"z": 1, "a": 1.0}])", R"("[{\"z\": 1, \"a\": 1.0}]")"}) {
    EXPECT_EQ(Seen(Conversation::FromJson(
                  Text("{\"messages\": ", messages, ", \"tools\": ", tools, "}"))),
              expected);
  }
}

TEST(ConversationTest, TheFirstMessagesKeepTheTools) {
  ASSERT_OK_AND_ASSIGN(
      const Conversation both,
      Conversation::FromJson(R"([{"from": "human", "value": "u"}, {"from": "gpt", "value": "a"}])",
                             "[{}]"));
  EXPECT_EQ(both.size(), 2);
  EXPECT_EQ(both.role(1), "assistant");
  EXPECT_EQ(Seen(both.First(1)), "[{'role': 'user', 'content': 'u'}] [{}]");
  EXPECT_ERROR(both.First(0), "the first 0 of 2 messages");
  EXPECT_ERROR(both.First(3), "the first 3 of 2 messages");
}

TEST(ConversationTest, SaysWhatIsWrongWithAMessage) {
  const std::pair<const char*, const char*> faults[] = {
      {R"("hello")", "it is a string, not an object"},
      {R"({"content": "a"})", "it has no 'role'"},
      {R"({"role": 1, "content": "a"})", "its 'role' is an integer"},
      {R"({"from": [], "value": "a"})", "its 'from' is a list"},
      {R"({"role": "asistant", "content": "a"})", "did you mean 'assistant'?"},
      {R"({"role": "assistant", "content": null, "tool_calls": []})", "it has no 'content'"},
      {R"({"role": "assistant", "content": 4})", "its 'content' is an integer"},
      {R"({"role": "assistant", "tool_calls": "f"})", "'tool_calls' is not a list of objects"},
      {R"({"role": "user", "content": ["a"]})", "has no 'type'"},
      {R"({"role": "user", "content": [{"type": "text"}]})", "has no 'text'"},
      {R"({"role": "user", "content": [{"type": "image"}]})", "the type 'image'"}};
  for (const auto& [message, fault] : faults) {
    EXPECT_ERROR(
        Conversation::FromJson(Text(R"([{"role": "user", "content": ""}, )", message, "]")),
        "message 2: ", fault);
  }
  EXPECT_ERROR(Conversation::FromMessages({{"user", "\xC3"}}), "message 1: ", "not UTF-8");
}

TEST(ConversationTest, SaysWhatIsWrongWithARow) {
  EXPECT_ERROR(Conversation::FromJson("[{]"), "not valid JSON, at byte 3");
  EXPECT_ERROR(Conversation::FromJson(""), "not valid JSON");
  EXPECT_ERROR(Conversation::FromJson("[]"), "no messages");
  EXPECT_ERROR(Conversation::FromMessages({}), "no messages");
  EXPECT_ERROR(Conversation::FromJson("4"), "is an integer, not a list of messages");
  EXPECT_ERROR(Conversation::FromJson(R"({"turns": []})"), "no list under 'messages'");
  EXPECT_ERROR(Conversation::FromJson(std::string(100'000, '[')), "more than 64 levels");
  EXPECT_ERROR(Conversation::FromJson("[9223372036854775808]"), "does not fit in 64 bits");
  EXPECT_ERROR(Conversation::FromJson("[-99999999999999999999]"), "does not fit in 64 bits");
  const char* messages = R"([{"role": "user", "content": ""}])";
  EXPECT_ERROR(Conversation::FromJson(messages, "{}"), "'tools' is not a list of objects");
  EXPECT_ERROR(Conversation::FromJson(messages, "["), "'tools': it is not valid JSON");
}

}  // namespace
}  // namespace scull
