// A conversation as its template sees it, and the changes that this folder makes to a message.
#pragma once

#include <string>
#include <string_view>

#include "scull/io/data/chat/jinja/value.h"

namespace scull::chat {

struct Messages {
  jinja::Items list;   // Each is a dict with a "role", and with no value that is none.
  jinja::Value tools;  // A list of dicts, or none.
};

const std::string& RoleOf(const jinja::Value& message);
// Whether it holds the output of a tool, which may be any JSON.
bool IsToolResult(const jinja::Value& message);
bool CallsTools(const jinja::Value& message);

jinja::Value WithContent(const jinja::Value& message, std::string content);
jinja::Value WithoutToolCalls(const jinja::Value& message);

// Whether its content is a list of text parts, and the message with those joined into one string.
bool HasParts(const jinja::Value& message);
jinja::Value WithPartsJoined(const jinja::Value& message);

// The message with `mark` after each of its free texts: its content, its reasoning, and the strings
// among its tool calls' arguments. Names and ids stay, since templates check and repeat them.
jinja::Value WithTextsMarked(const jinja::Value& message, std::string_view mark);

}  // namespace scull::chat
