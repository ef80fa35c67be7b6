// A Conversation is the messages of one chat, and the tools that its assistant may call. A
// ChatTemplate turns it into the text that a model reads.
#pragma once

#include <cstddef>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "scull/framework/status.h"

namespace scull {
namespace chat {
struct Messages;
}

struct ChatMessage {
  std::string role;  // Such as "system", "user" or "assistant".
  std::string content;
};

// It has at least one message, and never changes. Copies share their contents. Thread-safe.
class Conversation {
 public:
  // `json` is a list of messages, or an object with that list under "messages" or "conversations".
  //
  // A message has a "role" and a "content", which is a string or a list of text parts. A tool's
  // content may be any JSON, and a message with "tool_calls" needs none. Further keys reach the
  // template, unless they are null. ShareGPT's "from" and "value" are read as the role and content.
  //
  // The object may also have a list of "tools", and a "system" text to put first. Where the tools
  // are a column of their own, pass that list as `tools_json`.
  static absl::StatusOr<Conversation> FromJson(std::string_view json,
                                               std::string_view tools_json = "");
  static absl::StatusOr<Conversation> FromMessages(const std::vector<ChatMessage>& messages);

  size_t size() const;
  // `index` must be below size().
  const std::string& role(size_t index) const;
  // Whether the message has a "weight" of 0, which marks an answer that is not to be learned.
  bool is_weightless(size_t index) const;
  // The first `count` messages, with the same tools. Refuses a count of 0 or above size().
  absl::StatusOr<Conversation> First(size_t count) const;

  // These two are for the code of this folder.
  explicit Conversation(chat::Messages messages);
  const chat::Messages& messages() const { return *messages_; }

 private:
  std::shared_ptr<const chat::Messages> messages_;
};

}  // namespace scull
