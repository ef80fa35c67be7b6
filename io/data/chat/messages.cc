#include "scull/io/data/chat/messages.h"

#include "scull/framework/status.h"
#include "scull/io/data/chat/jinja/operators.h"

namespace scull::chat {
namespace {

using jinja::Entries, jinja::Items, jinja::Kind, jinja::Value;

// Marks the strings in `value` that lie under a key named `key`, at any depth. If `is_under_key`,
// that is all of them.
Value Marked(const Value& value, std::string_view mark, std::string_view key, bool is_under_key) {
  if (value.Is(Kind::kString))
    return is_under_key ? Value::String(Text(value.text(), mark)) : value;
  if (value.Is(Kind::kList)) {
    Items items = value.items();
    for (Value& item : items) item = Marked(item, mark, key, is_under_key);
    return Value::List(std::move(items));
  }
  if (!value.Is(Kind::kDict)) return value;
  Entries entries = value.entries();
  for (auto& [name, item] : entries) {
    const bool is_part_type = key == "text" && name.text() == "type";
    if (!is_part_type) item = Marked(item, mark, key, is_under_key || name.text() == key);
  }
  return Value::Dict(std::move(entries));
}

}  // namespace

const std::string& RoleOf(const Value& message) { return message.Find("role")->text(); }

bool IsToolResult(const Value& message) {
  const std::string& role = RoleOf(message);
  return role == "tool" || role == "ipython" || role == "function";
}

bool CallsTools(const Value& message) {
  const Value* calls = message.Find("tool_calls");
  return calls != nullptr && calls->is_true();
}

Value WithContent(const Value& message, std::string content) {
  Entries entries = message.entries();
  jinja::SetEntry(entries, Value::String("content"), Value::String(std::move(content)));
  return Value::Dict(std::move(entries));
}

Value WithoutToolCalls(const Value& message) {
  Entries entries = message.entries();
  std::erase_if(entries, [](const auto& entry) { return entry.first.text() == "tool_calls"; });
  return Value::Dict(std::move(entries));
}

bool HasParts(const Value& message) {
  const Value* content = message.Find("content");
  return content != nullptr && content->Is(Kind::kList) && !IsToolResult(message);
}

Value WithPartsJoined(const Value& message) {
  if (!HasParts(message)) return message;
  std::string joined;
  for (const Value& part : message.Find("content")->items()) joined += part.Find("text")->text();
  return WithContent(message, std::move(joined));
}

Value WithTextsMarked(const Value& message, std::string_view mark) {
  Entries entries = message.entries();
  for (auto& [name, value] : entries) {
    const std::string& key = name.text();
    if (key == "tool_calls") {
      value = Marked(value, mark, "arguments", false);
      continue;
    }
    // Templates lay a turn out differently once it has reasoning, or content beside its tool calls.
    // A mark must not cause that, so such texts stay empty.
    const bool is_marked =
        key == "content" ? value.is_true() || !CallsTools(message)
                         : value.is_true() && (key == "reasoning_content" || key == "thinking");
    if (is_marked) value = Marked(value, mark, "text", true);
  }
  return Value::Dict(std::move(entries));
}

}  // namespace scull::chat
