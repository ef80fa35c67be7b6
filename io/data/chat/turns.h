// Finds the assistant's turns in a rendered conversation.
//
// A template does not say which part of its output came from which message, and searching for a
// message's content would be fooled by text that is repeated, empty or trimmed. So the template is
// asked, by rendering variations of the conversation:
//
// - To find where a message's text ends, it is rendered with a mark after that text. What follows
//   the mark is also the end of the real rendering.
// - To find where it starts, it is rendered with other content. The first difference is there.
// - A turn starts where the prompt for it ends: the earlier messages, with the generation prompt.
//   That prompt need not be the start of the whole, since Qwen3 drops old reasoning and Mistral
//   moves the system text. Then only its part after the previous message's text has to match.
#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "scull/io/data/chat/chat_template.h"

namespace scull::chat {

// The positions are bytes of the rendered text, and begin <= text_end <= limit.
struct Turn {
  size_t message = 0;   // Its index in the conversation.
  size_t begin = 0;     // Just after its header.
  size_t text_end = 0;  // The end of its last free text. A stop token before this is only quoted.
  size_t limit = 0;     // A stop token beyond this belongs to a later message.
};

// One for each of the assistant's messages. `text` is what the template gives for the conversation,
// with no generation prompt. The conversation is rendered a few times for each message.
absl::StatusOr<std::vector<Turn>> FindAssistantTurns(const ChatTemplate& chat_template,
                                                     const Conversation& conversation,
                                                     const std::string& text);

}  // namespace scull::chat
