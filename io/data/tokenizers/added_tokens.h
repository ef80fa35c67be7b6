// Added tokens, such as [MASK] or <|im_start|>, are cut out of a text as they stand, before any
// model sees it. Some are sought in the text as it was typed, and the others once it has been
// normalised.
#pragma once

#include <map>

#include "scull/io/data/tokenizers/stages.h"

namespace scull::tokenizers {

struct AddedToken {
  std::string content;
  bool is_special;      // Decoding leaves it out by default.
  bool is_normalized;   // It is sought in the normalised text.
  bool is_single_word;  // It does not count inside a word.
  bool takes_space_before, takes_space_after;
};
AddedToken ReadAddedToken(Settings& settings);

// An added token, which has an id, or a normalised stretch between them.
struct Part {
  AlignedText text;
  std::optional<int32_t> id;
};

class AddedTokens {
 public:
  // As in the `tokenizers` package, a token has the id that `known` gives it, or else the next free
  // one, whatever id the file lists. `normalize` may be empty, and must outlive this.
  AddedTokens(const std::vector<AddedToken>& tokens, const Vocabulary& known,
              const Normalizer& normalize);

  // No part is empty.
  std::vector<Part> Split(const AlignedText& text) const;

  int64_t size() const { return all_.size(); }  // One more than the largest id.
  // Its content is normalised, if the token is.
  const AddedToken* WithId(int64_t id) const;
  std::optional<int64_t> IdOf(std::string_view content) const { return all_.IdOf(content); }

 private:
  // Appends the parts that `sought` cuts the text into. The leftmost token wins, and then the
  // longest.
  void SplitAt(const Vocabulary& sought, const AlignedText& text, std::vector<Part>& parts) const;

  const Normalizer& normalize_;
  std::map<int64_t, AddedToken> tokens_;
  Vocabulary all_, as_typed_, as_normalized_;
};

}  // namespace scull::tokenizers
