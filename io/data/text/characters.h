// The classes of characters that tokenisers go by, as the `tokenizers` package defines them.
#pragma once

namespace scull {

bool IsWhiteSpace(char32_t point);
// A control, format or private character, or U+FFFD; but not a tab or the end of a line.
bool IsInvisible(char32_t point);
// It includes all of ASCII's symbols, such as $.
bool IsPunctuation(char32_t point);
// Whether it is in a block of CJK ideographs. The other scripts of Japanese and Korean are not.
bool IsChinese(char32_t point);
bool IsNumeral(char32_t point);
bool IsMark(char32_t point);
// A mark that takes no room of its own, such as an accent.
bool IsNonspacingMark(char32_t point);
// A letter, mark, digit or underscore.
bool IsWordCharacter(char32_t point);

}  // namespace scull
