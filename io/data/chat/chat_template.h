// A ChatTemplate turns a Conversation into the text that a chat model was trained on. Its source is
// the Jinja template that comes with a Hugging Face model, and it gives the text that transformers'
// apply_chat_template does. docs/reference/chat-templates.md lists the part of Jinja that it knows.
//
// A template need not be trusted: it can read only what it is given, and its work is bounded.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "scull/io/data/chat/conversation.h"

namespace scull {

// The texts of special tokens, by the names that templates use, such as "bos_token".
using SpecialTokenTexts = std::map<std::string, std::string>;

struct ChatTemplateOptions {
  // The day that `strftime_now` prints, such as "2024-07-26". Without one that function is
  // undefined, so the text never depends on when it is rendered.
  std::optional<std::string> date = {};
  // Further variables, such as Qwen3's "enable_thinking".
  std::map<std::string, bool> flags = {};
  // The work that one rendering may take. A short message takes a few hundred steps.
  int64_t max_steps = 20'000'000;
};

struct ChatRenderOptions {
  // Ends the text with the header of an assistant's turn, for the model to continue.
  bool add_generation_prompt = false;
};

// Copies share the parsed source. Thread-safe.
class ChatTemplate {
 public:
  // An error in the source names its line.
  static absl::StatusOr<ChatTemplate> Parse(std::string_view source,
                                            const SpecialTokenTexts& special_tokens = {},
                                            const ChatTemplateOptions& options = {});

  // Fails, naming the line, if the template refuses the conversation, passes a limit, or reaches a
  // filter, test or method that Scull does not know.
  //
  // If a message's content is a list of text parts and the template reads only strings, the parts
  // are joined. There transformers would fail, drop the text, or print Python's spelling of a list.
  absl::StatusOr<std::string> Render(const Conversation& conversation,
                                     const ChatRenderOptions& options = {}) const;

 private:
  struct Parsed;
  explicit ChatTemplate(std::shared_ptr<const Parsed> parsed) : parsed_(std::move(parsed)) {}

  std::shared_ptr<const Parsed> parsed_;
};

}  // namespace scull
