#include "scull/io/data/text/characters.h"

#include <utf8proc.h>

#include <algorithm>

#include "absl/strings/ascii.h"
#include "scull/io/data/text/unicode.h"

namespace scull {
namespace {

// Whether its category lies in that run of utf8proc's list.
bool IsIn(char32_t point, utf8proc_category_t first, utf8proc_category_t last) {
  const utf8proc_category_t category = utf8proc_category(static_cast<utf8proc_int32_t>(point));
  return category >= first && category <= last;
}

bool IsIn(char32_t point, utf8proc_category_t category) { return IsIn(point, category, category); }

}  // namespace

bool IsWhiteSpace(char32_t point) {
  constexpr char32_t kNextLine = 0x85;
  if (point < 0x80) return absl::ascii_isspace(static_cast<unsigned char>(point));
  return point == kNextLine || IsIn(point, UTF8PROC_CATEGORY_ZS, UTF8PROC_CATEGORY_ZP);
}

bool IsInvisible(char32_t point) {
  if (point == '\t' || point == '\n' || point == '\r') return false;
  return IsIn(point, UTF8PROC_CATEGORY_CC, UTF8PROC_CATEGORY_CO) || point == kReplacementCharacter;
}

bool IsPunctuation(char32_t point) {
  if (point < 0x80) return absl::ascii_ispunct(static_cast<unsigned char>(point));
  return IsIn(point, UTF8PROC_CATEGORY_PC, UTF8PROC_CATEGORY_PO);
}

bool IsChinese(char32_t point) {
  constexpr std::pair<char32_t, char32_t> kBlocks[] = {
      {0x3400, 0x4DBF},   {0x4E00, 0x9FFF},   {0xF900, 0xFAFF},  {0x20000, 0x2A6DF},
      {0x2A700, 0x2B81F}, {0x2B920, 0x2CEAF}, {0x2F800, 0x2FA1F}};
  return point >= kBlocks[0].first && std::ranges::any_of(kBlocks, [point](const auto& block) {
           return point >= block.first && point <= block.second;
         });
}

bool IsNumeral(char32_t point) { return IsIn(point, UTF8PROC_CATEGORY_ND, UTF8PROC_CATEGORY_NO); }
bool IsMark(char32_t point) { return IsIn(point, UTF8PROC_CATEGORY_MN, UTF8PROC_CATEGORY_ME); }
bool IsNonspacingMark(char32_t point) { return IsIn(point, UTF8PROC_CATEGORY_MN); }

bool IsWordCharacter(char32_t point) {
  constexpr char32_t kNonJoiner = 0x200C, kJoiner = 0x200D;
  // Letters in circles and squares are symbols by their category, but count as letters.
  const bool is_enclosed_letter =
      (point >= 0x24B6 && point <= 0x24E9) || (point >= 0x1F130 && point <= 0x1F149) ||
      (point >= 0x1F150 && point <= 0x1F169) || (point >= 0x1F170 && point <= 0x1F189);
  return is_enclosed_letter || IsIn(point, UTF8PROC_CATEGORY_LU, UTF8PROC_CATEGORY_NL) ||
         IsIn(point, UTF8PROC_CATEGORY_PC) || point == kNonJoiner || point == kJoiner;
}

}  // namespace scull
