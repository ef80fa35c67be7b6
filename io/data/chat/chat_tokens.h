// Turns a Conversation into the ids that a chat model is trained on, or is prompted with.
//
// The ids are those of transformers' apply_chat_template(tokenize=True). The template writes every
// special token itself, so the tokeniser adds none.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "scull/io/data/chat/chat_template.h"
#include "scull/io/data/text/tokenizer.h"

namespace scull {

struct ChatTokens {
  std::vector<int64_t> ids;
  // For each id, whether the model is to learn to predict it from those before it.
  std::vector<bool> trained;
};

// The trained tokens are those that the model would generate: each of the assistant's turns, from
// after the header that the generation prompt supplies, up to and including the stop token that
// ends it. `stop_ids` are all the tokens at which the model stops generating. The first
// `prompt_messages` are only read, whoever speaks them, as is a message with a "weight" of 0.
//
// Fails if there is no such turn, or if one cannot be told from the text around it. The time grows
// with the square of the number of messages, of which there may be 2,000.
absl::StatusOr<ChatTokens> EncodeChat(const Tokenizer& tokenizer, const ChatTemplate& chat_template,
                                      std::span<const int64_t> stop_ids,
                                      const Conversation& conversation, size_t prompt_messages = 0);

// The conversation and then the generation prompt, which the model continues with its answer.
absl::StatusOr<std::vector<int64_t>> EncodeChatPrompt(const Tokenizer& tokenizer,
                                                      const ChatTemplate& chat_template,
                                                      const Conversation& conversation);

}  // namespace scull
