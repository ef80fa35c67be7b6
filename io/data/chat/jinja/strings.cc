#include "scull/io/data/chat/jinja/strings.h"

#include <utf8proc.h>

#include <algorithm>
#include <cstring>

#include "scull/io/data/chat/jinja/budget.h"
#include "scull/io/data/chat/jinja/refusal.h"
#include "scull/io/data/text/characters.h"
#include "scull/io/data/text/unicode.h"

namespace scull::jinja {
namespace {

void AddPiece(std::string_view piece, std::vector<std::string>& pieces) {
  SpendOnBytes(sizeof(std::string) + piece.size());
  pieces.emplace_back(piece);
}

std::vector<std::string> SplitAtSpaces(std::string_view text, int64_t most) {
  std::vector<std::string> words;
  for (text = Strip(text, Ends::kLeft); !text.empty(); text = Strip(text, Ends::kLeft)) {
    size_t length = std::ssize(words) == most ? text.size() : 0;
    while (length < text.size()) {
      const Character next = FirstCharacter(text.substr(length));
      if (IsSpace(next.point)) break;
      length += next.bytes;
    }
    AddPiece(text.substr(0, length), words);
    text.remove_prefix(length);
  }
  return words;
}

bool HasCase(char32_t point) {
  const utf8proc_category_t category = utf8proc_category(static_cast<utf8proc_int32_t>(point));
  return category == UTF8PROC_CATEGORY_LU || category == UTF8PROC_CATEGORY_LL ||
         category == UTF8PROC_CATEGORY_LT;
}

bool IsCapitalAfter(char32_t previous, Capitals capitals) {
  if (capitals == Capitals::kAfterNonLetters) return !HasCase(previous);
  if (capitals == Capitals::kAfterSpaces)
    return IsSpace(previous) ||
           std::u32string_view(U"-({[<").find(previous) != std::string_view::npos;
  return capitals == Capitals::kAll;
}

}  // namespace

bool IsSpace(char32_t point) {
  // Python adds ASCII's four separators to Unicode's white space.
  return IsWhiteSpace(point) || (point >= 0x1C && point <= 0x1F);
}

int64_t CountCharacters(std::string_view text) {
  SpendOnBytes(text.size());
  const auto starts_character = [](unsigned char byte) { return (byte & 0xC0) != 0x80; };
  return std::ranges::count_if(text, starts_character);
}

size_t FindText(std::string_view text, std::string_view sought, size_t from) {
  if (from > text.size() || sought.size() > text.size() - from) return std::string_view::npos;
  if (sought.empty()) return from;
  // Unlike std::string::find, memmem takes linear time on every input.
  const void* found = memmem(text.data() + from, text.size() - from, sought.data(), sought.size());
  const size_t at =
      found == nullptr ? std::string_view::npos : static_cast<const char*>(found) - text.data();
  SpendOnBytes(std::min(at, text.size()) - from + sought.size());
  return at;
}

std::string_view Strip(std::string_view text, Ends ends, const std::string* characters) {
  const auto is_stripped = [&](char32_t point, std::string_view bytes) {
    Spend(1);
    return characters == nullptr ? IsSpace(point)
                                 : FindText(*characters, bytes) != std::string_view::npos;
  };
  while (ends != Ends::kRight && !text.empty()) {
    const auto [point, bytes] = FirstCharacter(text);
    if (!is_stripped(point, text.substr(0, bytes))) break;
    text.remove_prefix(bytes);
  }
  while (ends != Ends::kLeft && !text.empty()) {
    const auto [point, bytes] = LastCharacter(text);
    if (!is_stripped(point, text.substr(text.size() - bytes))) break;
    text.remove_suffix(bytes);
  }
  return text;
}

std::vector<std::string> Split(std::string_view text, const std::string* separator, int64_t most) {
  if (separator == nullptr) return SplitAtSpaces(text, most);
  if (separator->empty()) Refuse("a string cannot be split at an empty separator");
  std::vector<std::string> pieces;
  while (std::ssize(pieces) != most) {
    const size_t at = FindText(text, *separator);
    if (at == std::string_view::npos) break;
    AddPiece(text.substr(0, at), pieces);
    text.remove_prefix(at + separator->size());
  }
  AddPiece(text, pieces);
  return pieces;
}

std::vector<std::string> SplitFromRight(std::string_view text, const std::string* separator,
                                        int64_t most) {
  const std::string mirrored = separator == nullptr ? "" : Reversed(*separator);
  std::vector<std::string> pieces =
      Split(Reversed(text), separator == nullptr ? nullptr : &mirrored, most);
  std::ranges::reverse(pieces);
  for (std::string& piece : pieces) piece = Reversed(piece);
  return pieces;
}

std::vector<std::string> SplitLines(std::string_view text, bool keeps_ends) {
  constexpr std::u32string_view kLineEnds = U"\n\r\v\f\x1C\x1D\x1E\x85\u2028\u2029";
  std::vector<std::string> lines;
  size_t start = 0;
  for (size_t at = 0; at < text.size();) {
    const auto [point, bytes] = FirstCharacter(text.substr(at));
    const size_t next = at + (text.substr(at).starts_with("\r\n") ? 2 : bytes);
    if (kLineEnds.find(point) != std::string_view::npos) {
      AddPiece(text.substr(start, (keeps_ends ? next : at) - start), lines);
      start = next;
    }
    at = next;
  }
  if (start < text.size()) AddPiece(text.substr(start), lines);
  return lines;
}

std::string Replace(std::string_view text, const std::string& old, std::string_view with,
                    int64_t most) {
  std::string result;
  for (int64_t done = 0; done != most; ++done) {
    size_t at = FindText(text, old);
    if (old.empty() && done > 0) {  // The empty string is found once between any two characters.
      at = text.empty() ? std::string_view::npos : FirstCharacter(text).bytes;
    }
    if (at == std::string_view::npos) break;
    Append(result, text.substr(0, at));
    Append(result, with);
    text.remove_prefix(at + old.size());
  }
  Append(result, text);
  return result;
}

std::string Reversed(std::string_view text) {
  SpendOnBytes(text.size());
  std::string reversed;
  while (!text.empty()) {
    const size_t bytes = LastCharacter(text).bytes;
    reversed += text.substr(text.size() - bytes);
    text.remove_suffix(bytes);
  }
  return reversed;
}

std::string EscapeHtml(std::string_view text) {
  constexpr std::pair<const char*, const char*> kEntities[] = {
      {"&", "&amp;"}, {"<", "&lt;"}, {">", "&gt;"}, {"'", "&#39;"}, {"\"", "&#34;"}};
  std::string escaped(text);
  for (const auto& [character, entity] : kEntities)
    escaped = Replace(escaped, character, entity, -1);
  return escaped;
}

std::string WithCapitals(std::string_view text, Capitals capitals) {
  SpendOnBytes(text.size());
  std::string result;
  bool is_capital = capitals != Capitals::kNone;
  for (const char32_t point : CodePoints(text)) {
    const auto code = static_cast<utf8proc_int32_t>(point);
    if (is_capital && point == U'ß') {
      const bool is_title = capitals == Capitals::kFirst || capitals == Capitals::kAfterNonLetters;
      result += is_title ? "Ss" : "SS";
    } else {
      AppendUtf8(is_capital ? utf8proc_toupper(code) : utf8proc_tolower(code), result);
    }
    is_capital = IsCapitalAfter(point, capitals);
  }
  return result;
}

}  // namespace scull::jinja
