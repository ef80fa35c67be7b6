// What Python does with strings, on UTF-8. Each function takes time in proportion to the texts that
// it reads and makes, and pays for that from the budget.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace scull::jinja {

// Whether Python's str.isspace holds for the character.
bool IsSpace(char32_t point);
int64_t CountCharacters(std::string_view text);

// The first byte of the first `sought` at or after the byte `from`, or npos.
size_t FindText(std::string_view text, std::string_view sought, size_t from = 0);

enum class Ends { kLeft, kRight, kBoth };
// Takes any of `characters` off the ends, or white space if that is null.
std::string_view Strip(std::string_view text, Ends ends, const std::string* characters = nullptr);

// Splits at each `separator`, or at each run of white space if that is null. Unless `most` is
// negative, it splits only at that many places: the first ones, or for SplitFromRight the last.
std::vector<std::string> Split(std::string_view text, const std::string* separator, int64_t most);
std::vector<std::string> SplitFromRight(std::string_view text, const std::string* separator,
                                        int64_t most);
std::vector<std::string> SplitLines(std::string_view text, bool keeps_ends = false);

// Replaces the first `most` occurrences, or all if that is negative.
std::string Replace(std::string_view text, const std::string& old, std::string_view with,
                    int64_t most);
std::string Reversed(std::string_view text);
std::string EscapeHtml(std::string_view text);

// Which letters are capitals. All others are made small.
enum class Capitals {
  kNone,
  kAll,
  kFirst,
  kAfterNonLetters,  // As the method `title` does it: "It'S".
  kAfterSpaces,      // As the filter `title` does it: "It's". Hyphens and opening brackets count.
};
std::string WithCapitals(std::string_view text, Capitals capitals);

}  // namespace scull::jinja
