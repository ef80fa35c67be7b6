// An AlignedText is UTF-8 that remembers, for each of its bytes, which bytes of the user's text it
// came from. That is how a token finds its place, however the text was rewritten on the way.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "scull/io/data/text/unicode.h"

namespace scull::tokenizers {

// A run of bytes.
struct Span {
  size_t begin = 0, end = 0;
};

class AlignedText {
 public:
  // Each byte that is not UTF-8 becomes U+FFFD.
  static AlignedText Of(std::string_view original);

  const std::string& text() const { return text_; }
  size_t size() const { return text_.size(); }
  bool empty() const { return text_.empty(); }
  std::string_view View(Span bytes) const {
    return std::string_view(text_).substr(bytes.begin, bytes.end - bytes.begin);
  }
  // Where those bytes came from. An empty run came from a point.
  Span OriginOf(Span bytes) const;
  AlignedText Slice(Span bytes) const;

  // Each of these throws if the text grows past 512 MiB.
  void Append(char32_t point, Span origin);
  void Append(std::string_view characters, Span origin);
  void Append(const AlignedText& other, Span bytes);
  // The new characters count as part of the first. An empty text stays empty.
  void Prepend(std::string_view characters);

  // Calls `visit(point, bytes)` for each character.
  template <typename Visit>
  void ForCharacters(const Visit& visit) const {
    for (size_t at = 0; at < size();) {
      const auto [point, bytes] = FirstCharacter(std::string_view(text_).substr(at));
      visit(point, Span{at, at + bytes});
      at += bytes;
    }
  }

  // Replaces the text by what `write(point, origin, result)` appends for each character.
  template <typename Write>
  void Rewrite(const Write& write) {
    AlignedText result;
    result.text_.reserve(size());
    result.origins_.reserve(size());
    ForCharacters([&](char32_t point, Span bytes) { write(point, OriginOf(bytes), result); });
    *this = std::move(result);
  }

 private:
  struct Origin {
    uint32_t begin, end;
  };

  // Gives that origin to the bytes that have none yet.
  void Align(Span origin);

  std::string text_;
  std::vector<Origin> origins_;
};

}  // namespace scull::tokenizers
