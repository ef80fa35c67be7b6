// Decodes, normalises and lowers UTF-8 text, by way of the library utf8proc.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>

namespace scull {

inline constexpr char32_t kReplacementCharacter = 0xFFFD;

// The length of the longest start of `text` that is UTF-8.
size_t ValidUtf8Length(std::string_view text);
// Each byte that is not UTF-8 becomes kReplacementCharacter.
std::u32string CodePoints(std::string_view text);
// The first or last character of a text that is not empty, and its length. A byte that is not UTF-8
// is a kReplacementCharacter of length 1.
struct Character {
  char32_t point;
  size_t bytes;
};
Character FirstCharacter(std::string_view text);
Character LastCharacter(std::string_view text);
void AppendUtf8(char32_t point, std::string& text);

bool IsAscii(std::string_view text);
// Unicode's normal form C. `text` must be UTF-8.
std::string Composed(std::string_view text);
std::string Lowercase(std::string_view text);

}  // namespace scull
