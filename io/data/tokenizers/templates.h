// Templates are a tokeniser's last stage, which its file calls the post-processor. They cut one or
// two texts' tokens to length, put special tokens around them, and trim spaces off the tokens'
// places.
#pragma once

#include "scull/io/data/text/token.h"
#include "scull/io/data/tokenizers/settings.h"

namespace scull::tokenizers {

struct Templates {
  // A special token, or else all the tokens of the text with that number.
  struct Slot {
    int text = -1;
    int64_t id = 0, type_id = 0;
  };

  std::vector<Token> Join(std::vector<std::vector<Token>> texts,
                          const EncodeOptions& options) const;
  // If it trims, the token's place in `text` loses a character for each space at that end of
  // `spelled`.
  void Trim(std::string_view text, std::string_view spelled, bool is_first, Token& token) const;

  std::vector<Slot> single = {{0}}, pair = {{0}, {.text = 1, .type_id = 1}};
  bool has_special_tokens = false;
  bool trims = false;
  bool adds_space = false;  // The first token's one space was not in the text, and is not trimmed.
};

Templates ReadTemplates(Settings& settings);

}  // namespace scull::tokenizers
