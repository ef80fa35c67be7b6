#include "scull/io/data/text/words.h"

#include "scull/io/data/text/characters.h"
#include "scull/io/data/text/unicode.h"

namespace scull {
namespace {

// The text with plain spaces only, a space on each side of a Chinese character, and nothing
// invisible.
std::string Cleaned(std::string_view text) {
  std::string clean;
  for (const char32_t point : CodePoints(text)) {
    if (IsInvisible(point)) continue;
    const bool stands_alone = IsChinese(point);
    if (stands_alone) clean += ' ';
    AppendUtf8(IsWhiteSpace(point) ? ' ' : point, clean);
    if (stands_alone) clean += ' ';
  }
  return clean;
}

}  // namespace

std::vector<std::string> SplitWords(std::string_view text) {
  std::vector<std::string> words;
  bool in_word = false;
  for (const char32_t point : CodePoints(Lowercase(Composed(Cleaned(text))))) {
    const bool is_letter = !IsPunctuation(point) && point != ' ';
    if (is_letter && !in_word) words.emplace_back();
    if (is_letter) AppendUtf8(point, words.back());
    in_word = is_letter;
  }
  return words;
}

}  // namespace scull
