// What a Tokenizer gives, and what it can be asked for.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>

namespace scull {

struct Token {
  int64_t id = 0;
  int64_t type_id = 0;  // What BERT calls the token type.
  // The text that it is from, which is 1 for the second of a pair, and the number of its word
  // there. Both are -1 for a special token that the template added.
  int text = -1, word = -1;
  // The bytes of that text that it stands for. Tokens that share a character each have all of it.
  size_t begin = 0, end = 0;
};

struct EncodeOptions {
  bool special_tokens = true;
  // The most tokens, special ones included. Texts lose their ends, the longer of a pair first. The
  // file's own settings for truncation and padding play no part.
  std::optional<int64_t> max_length = {};
};

}  // namespace scull
