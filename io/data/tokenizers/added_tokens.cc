#include "scull/io/data/tokenizers/added_tokens.h"

#include "scull/io/data/text/characters.h"

namespace scull::tokenizers {
namespace {

Character Before(std::string_view text, size_t end) { return LastCharacter(text.substr(0, end)); }

bool IsInsideWord(std::string_view text, Span bytes) {
  return (bytes.begin > 0 && IsWordCharacter(Before(text, bytes.begin).point)) ||
         (bytes.end < text.size() && IsWordCharacter(FirstCharacter(text.substr(bytes.end)).point));
}

// Adds the white space that the token takes, but none from before `earliest`.
Span WithSpace(const AddedToken& token, std::string_view text, Span bytes, size_t earliest) {
  while (token.takes_space_before && bytes.begin > earliest &&
         IsWhiteSpace(Before(text, bytes.begin).point))
    bytes.begin -= Before(text, bytes.begin).bytes;
  while (token.takes_space_after && bytes.end < text.size() &&
         IsWhiteSpace(FirstCharacter(text.substr(bytes.end)).point))
    bytes.end += FirstCharacter(text.substr(bytes.end)).bytes;
  return bytes;
}

}  // namespace

AddedToken ReadAddedToken(Settings& settings) {
  const bool is_special = settings.Get("special", false);
  settings.Ignore({"id"});  // AddedTokens gives the ids.
  return {.content = settings.Get<std::string>("content"),
          .is_special = is_special,
          .is_normalized = settings.Get("normalized", !is_special),
          .is_single_word = settings.Get("single_word", false),
          .takes_space_before = settings.Get("lstrip", false),
          .takes_space_after = settings.Get("rstrip", false)};
}

AddedTokens::AddedTokens(const std::vector<AddedToken>& tokens, const Vocabulary& known,
                         const Normalizer& normalize)
    : normalize_(normalize) {
  for (AddedToken token : tokens) {
    if (token.content.empty()) continue;
    const auto next_free = static_cast<int32_t>(std::max(known.count(), all_.size()));
    const int32_t id =
        known.IdOf(token.content).value_or(all_.IdOf(token.content).value_or(next_free));
    all_.Add(token.content, id);
    AlignedText content = AlignedText::Of(token.content);
    if (token.is_normalized && normalize) normalize(content);
    token.content = content.text();
    (token.is_normalized ? as_normalized_ : as_typed_).Add(token.content, id);
    tokens_[id] = std::move(token);
  }
}

const AddedToken* AddedTokens::WithId(int64_t id) const {
  const auto found = tokens_.find(id);
  return found == tokens_.end() ? nullptr : &found->second;
}

std::vector<Part> AddedTokens::Split(const AlignedText& text) const {
  std::vector<Part> typed, parts;
  SplitAt(as_typed_, text, typed);
  for (Part& part : typed) {
    if (part.id) {
      parts.push_back(std::move(part));
      continue;
    }
    if (normalize_) normalize_(part.text);
    SplitAt(as_normalized_, part.text, parts);
  }
  return parts;
}

void AddedTokens::SplitAt(const Vocabulary& sought, const AlignedText& text,
                          std::vector<Part>& parts) const {
  const std::string_view bytes = text.text();
  size_t done = 0;
  for (size_t at = 0; at < bytes.size();) {
    std::optional<Piece> longest;
    sought.ForStarts("", bytes.substr(at),
                     [&](int32_t id, size_t length) { longest = {id, {at, at + length}}; });
    at = longest ? longest->bytes.end : at + 1;
    if (!longest) continue;
    const AddedToken& token = tokens_.at(longest->id);
    if (token.is_single_word && IsInsideWord(bytes, longest->bytes)) continue;
    if (longest->bytes.end <= done) {
      // It is white space that the token before has taken. The package still counts it.
      if (!token.takes_space_before) parts.push_back({text.Slice(longest->bytes), longest->id});
      continue;
    }
    const Span taken = WithSpace(token, bytes, longest->bytes, done);
    if (done < taken.begin) parts.push_back({text.Slice({done, taken.begin})});
    parts.push_back({text.Slice(taken), longest->id});
    done = taken.end;
  }
  if (done < bytes.size()) parts.push_back({text.Slice({done, bytes.size()})});
}

}  // namespace scull::tokenizers
