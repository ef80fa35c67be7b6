#include "scull/io/data/chat/conversation.h"

#include <algorithm>

#include "scull/io/data/chat/jinja/operators.h"
#include "scull/io/data/chat/jinja/refusal.h"
#include "scull/io/data/chat/json_value.h"
#include "scull/io/data/chat/messages.h"
#include "scull/io/data/text/unicode.h"

namespace scull {
namespace {

using jinja::Entries, jinja::Items, jinja::Kind, jinja::Refuse, jinja::Value;

// The value of `key`, or null if it is missing or null.
const Value* MemberOf(const Value& object, std::string_view key) {
  const Value* value = object.Find(key);
  return value != nullptr && jinja::IsGiven(*value) ? value : nullptr;
}

// Puts `context` before the message of any fault.
auto Within(const std::string& context, const auto& work) {
  try {
    return work();
  } catch (const jinja::Refusal& refusal) {
    Refuse(context, ": ", refusal.message);
  }
}

Value PlainMessage(const std::string& role, const Value& content) {
  return Value::Dict(
      {{Value::String("role"), Value::String(role)}, {Value::String("content"), content}});
}

std::string RoleOfSpeaker(const Value& speaker) {
  if (!speaker.Is(Kind::kString)) Refuse("its 'from' is ", speaker.KindName(), ", not a string");
  const std::string& name = speaker.text();
  if (name == "human") return "user";
  if (name == "gpt") return "assistant";
  return name == "observation" ? "tool" : name;
}

// Drops nulls, as transformers does, and renames ShareGPT's keys.
Value WithUsualKeys(const Value& message) {
  const bool is_share_gpt = MemberOf(message, "role") == nullptr;
  Entries entries;
  for (const auto& [key, value] : message.entries()) {
    if (value.Is(Kind::kNone)) continue;
    if (is_share_gpt && key.text() == "from") {
      entries.emplace_back(Value::String("role"), Value::String(RoleOfSpeaker(value)));
    } else if (is_share_gpt && key.text() == "value" && MemberOf(message, "content") == nullptr) {
      entries.emplace_back(Value::String("content"), value);
    } else {
      entries.emplace_back(key, value);
    }
  }
  return Value::Dict(std::move(entries));
}

// Reasoning goes by three names. As transformers does, this gives it the two that templates read.
Value WithReasoningAliases(const Value& message) {
  for (const char* name : {"reasoning_content", "thinking", "reasoning"}) {
    const Value* reasoning = message.Find(name);
    if (reasoning == nullptr) continue;
    const Value* thinking = message.Find("thinking");
    Entries entries = {{Value::String("thinking"), thinking != nullptr ? *thinking : *reasoning}};
    for (const auto& entry : message.entries()) {
      if (entry.first.text() != "thinking") entries.push_back(entry);
    }
    jinja::SetEntry(entries, Value::String("reasoning_content"), *reasoning);
    return Value::Dict(std::move(entries));
  }
  return message;
}

// Many templates pass over a role that they do not know, so a misspelt one would lose its message.
void CheckRole(const Value* role) {
  static const std::vector<std::string> kRoles = {"system", "developer", "user",    "assistant",
                                                  "tool",   "ipython",   "function"};
  if (role == nullptr) Refuse("it has no 'role'");
  if (!role->Is(Kind::kString)) Refuse("its 'role' is ", role->KindName(), ", not a string");
  if (std::ranges::find(kRoles, role->text()) == kRoles.end())
    Refuse("the role '", role->text(), "' is unknown", DidYouMean(role->text(), kRoles));
}

void CheckPart(const Value& part) {
  const Value* type = part.Is(Kind::kDict) ? part.Find("type") : nullptr;
  if (type == nullptr || !type->Is(Kind::kString)) Refuse("a part of its content has no 'type'");
  if (type->text() != "text")
    Refuse("a part of its content has the type '", type->text(), "', and Scull reads only 'text'");
  const Value* text = part.Find("text");
  if (text == nullptr || !text->Is(Kind::kString)) Refuse("a part of its content has no 'text'");
}

void CheckListOfObjects(const Value& list, std::string_view name) {
  const auto is_object = [](const Value& item) { return item.Is(Kind::kDict); };
  if (!list.Is(Kind::kList) || !std::ranges::all_of(list.items(), is_object))
    Refuse("'", name, "' is not a list of objects");
}

Value ReadMessage(const Value& given) {
  if (!given.Is(Kind::kDict)) Refuse("it is ", given.KindName(), ", not an object");
  const Value message = WithUsualKeys(given);
  CheckRole(message.Find("role"));
  if (const Value* calls = message.Find("tool_calls")) CheckListOfObjects(*calls, "tool_calls");
  const Value* content = message.Find("content");
  if (content == nullptr) {
    if (!chat::CallsTools(message)) Refuse("it has no 'content'");
  } else if (chat::HasParts(message)) {
    for (const Value& part : content->items()) CheckPart(part);
  } else if (!content->Is(Kind::kString) && !chat::IsToolResult(message)) {
    Refuse("its 'content' is ", content->KindName(), ", not a string or a list of text parts");
  }
  return WithReasoningAliases(message);
}

Items ReadMessages(const Items& given) {
  if (given.empty()) Refuse("the conversation has no messages");
  Items messages;
  for (const Value& message : given) {
    messages.push_back(
        Within(Text("message ", messages.size() + 1), [&] { return ReadMessage(message); }));
  }
  return messages;
}

// Data sets often hold the list as a string of JSON, since its objects differ in shape.
Value ReadTools(Value tools) {
  if (tools.Is(Kind::kString)) {
    if (tools.text().empty()) return {};
    tools = Within("'tools'", [&] { return chat::ValueOfJson(tools.text()); });
  }
  if (!tools.Is(Kind::kNone)) CheckListOfObjects(tools, "tools");
  return tools;
}

chat::Messages ReadRow(const Value& row) {
  if (row.Is(Kind::kList)) return {ReadMessages(row.items())};
  if (!row.Is(Kind::kDict))
    Refuse("the conversation is ", row.KindName(), ", not a list of messages");
  const Value* list = MemberOf(row, "messages");
  if (list == nullptr) list = MemberOf(row, "conversations");
  if (list == nullptr || !list->Is(Kind::kList))
    Refuse("the conversation has no list under 'messages' or 'conversations'");
  chat::Messages messages = {ReadMessages(list->items())};
  if (const Value* tools = MemberOf(row, "tools")) messages.tools = ReadTools(*tools);
  const Value* system = MemberOf(row, "system");
  if (system != nullptr && system->is_true() && chat::RoleOf(messages.list[0]) != "system") {
    messages.list.insert(messages.list.begin(), Within("'system'", [&] {
                           return ReadMessage(PlainMessage("system", *system));
                         }));
  }
  return messages;
}

}  // namespace

Conversation::Conversation(chat::Messages messages)
    : messages_(std::make_shared<const chat::Messages>(std::move(messages))) {}

absl::StatusOr<Conversation> Conversation::FromJson(std::string_view json,
                                                    std::string_view tools_json) {
  return jinja::Caught([&] {
    chat::Messages messages =
        ReadRow(Within("the conversation", [&] { return chat::ValueOfJson(json); }));
    if (!tools_json.empty()) messages.tools = ReadTools(Value::String(std::string(tools_json)));
    return Conversation(std::move(messages));
  });
}

absl::StatusOr<Conversation> Conversation::FromMessages(const std::vector<ChatMessage>& messages) {
  return jinja::Caught([&] {
    Items given;
    for (const auto& [role, content] : messages) {
      if (ValidUtf8Length(content) < content.size())
        Refuse("message ", given.size() + 1, ": its content is not UTF-8");
      given.push_back(PlainMessage(role, Value::String(content)));
    }
    return Conversation(chat::Messages{ReadMessages(given)});
  });
}

size_t Conversation::size() const { return messages_->list.size(); }

const std::string& Conversation::role(size_t index) const {
  return chat::RoleOf(messages_->list[index]);
}

bool Conversation::is_weightless(size_t index) const {
  const Value* weight = MemberOf(messages_->list[index], "weight");
  if (weight == nullptr) return false;
  // Parquet's nested numbers arrive as their text.
  if (weight->Is(Kind::kString)) return weight->text() == "0" || weight->text() == "0.0";
  return !weight->is_true();
}

absl::StatusOr<Conversation> Conversation::First(size_t count) const {
  if (count == 0 || count > size())
    return InvalidArgument("cannot take the first ", count, " of ", size(), " messages");
  const auto begin = messages_->list.begin();
  return Conversation(chat::Messages{Items(begin, begin + count), messages_->tools});
}

}  // namespace scull
