#include "scull/io/data/text/unicode.h"

#include <utf8proc.h>

#include <algorithm>
#include <cstdlib>
#include <memory>

namespace scull {
namespace {

const utf8proc_uint8_t* BytesOf(std::string_view text) {
  return reinterpret_cast<const utf8proc_uint8_t*>(text.data());
}

// The length of the first code point, or 0 if there is none.
size_t Decode(std::string_view text, utf8proc_int32_t& point) {
  return std::max<utf8proc_ssize_t>(0, utf8proc_iterate(BytesOf(text), std::ssize(text), &point));
}

std::string Normalized(std::string_view text, utf8proc_option_t form) {
  if (IsAscii(text)) return std::string(text);
  utf8proc_uint8_t* result = nullptr;
  const utf8proc_ssize_t size = utf8proc_map(BytesOf(text), std::ssize(text), &result, form);
  const std::unique_ptr<void, decltype(&std::free)> owner(result, std::free);
  return size < 0 ? std::string(text) : std::string(reinterpret_cast<char*>(result), size);
}

}  // namespace

size_t ValidUtf8Length(std::string_view text) {
  size_t length = 0;
  while (length < text.size()) {
    utf8proc_int32_t point = 0;
    const size_t bytes = BytesOf(text)[length] < 0x80 ? 1 : Decode(text.substr(length), point);
    if (bytes == 0) break;
    length += bytes;
  }
  return length;
}

Character FirstCharacter(std::string_view text) {
  if (BytesOf(text)[0] < 0x80) return {BytesOf(text)[0], 1};
  utf8proc_int32_t point = 0;
  const size_t bytes = Decode(text, point);
  if (bytes == 0) return {kReplacementCharacter, 1};
  return {static_cast<char32_t>(point), bytes};
}

Character LastCharacter(std::string_view text) {
  constexpr size_t kLongestCharacter = 4;
  for (size_t bytes = std::min(text.size(), kLongestCharacter); bytes > 1; --bytes) {
    const Character character = FirstCharacter(text.substr(text.size() - bytes));
    if (character.bytes == bytes) return character;
  }
  return FirstCharacter(text.substr(text.size() - 1));
}

std::u32string CodePoints(std::string_view text) {
  std::u32string points;
  while (!text.empty()) {
    const auto [point, bytes] = FirstCharacter(text);
    points += point;
    text.remove_prefix(bytes);
  }
  return points;
}

void AppendUtf8(char32_t point, std::string& text) {
  utf8proc_uint8_t bytes[4];
  const utf8proc_ssize_t size = utf8proc_encode_char(static_cast<utf8proc_int32_t>(point), bytes);
  text.append(reinterpret_cast<const char*>(bytes), size);
}

bool IsAscii(std::string_view text) {
  return std::ranges::all_of(text, [](unsigned char c) { return c < 0x80; });
}

std::string Composed(std::string_view text) { return Normalized(text, UTF8PROC_COMPOSE); }

std::string Lowercase(std::string_view text) {
  std::string lower;
  for (const char32_t point : CodePoints(text))
    AppendUtf8(utf8proc_tolower(static_cast<utf8proc_int32_t>(point)), lower);
  return lower;
}

}  // namespace scull
