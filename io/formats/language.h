// A Language is what a decoder's folder says about its text: how to turn that into tokens, how to
// lay out a chat, and which tokens end an answer.
#pragma once

#include <cstdint>
#include <vector>

#include "scull/io/data/chat/chat_template.h"
#include "scull/io/data/text/tokenizer.h"

namespace scull {

struct Language {
  Tokenizer tokenizer;
  // NotFound for a model that has none, as one that only continues text may not.
  absl::StatusOr<ChatTemplate> chat_template;
  // Each ends an answer. The first is the tokeniser's end token, with which a plain text ends.
  std::vector<int64_t> stop_ids;
  int64_t most_tokens = 0;  // That the model has positions for.
};

}  // namespace scull
