#include "scull/io/data/tables/margins.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "scull/io/data/columns/units.h"
#include "scull/io/data/tables/text_file.h"

namespace scull {
namespace {

bool IsNumber(std::string_view cell) {
  return ParseNumber(cell, DecimalMark::kPoint) || ParseNumber(cell, DecimalMark::kComma);
}

bool StartsWithAny(std::string_view text, std::initializer_list<std::string_view> starts) {
  return std::ranges::any_of(starts, [&](auto start) { return text.starts_with(start); });
}

std::string LowerStart(std::string_view cell) {
  constexpr size_t kLongestCompared = 16;
  return absl::AsciiStrToLower(std::string(cell.substr(0, kLongestCompared)));
}

bool SampleHoldsNumbers(const SampleRows& rows, size_t column) {
  size_t numbers = 0, others = 0;
  for (const SampleRow row : rows) {
    if (column >= row.size() || IsMissing(row[column])) continue;
    ++(IsNumber(row[column]) ? numbers : others);
  }
  return numbers > 2 * others;
}

// Whether the column has that cell of `record` again, in a row that is not a copy of the record.
bool Recurs(SampleRow record, size_t column, const SampleRows& rows) {
  return std::ranges::any_of(rows, [&](SampleRow row) {
    return column < row.size() && row[column] == record[column] && !std::ranges::equal(row, record);
  });
}

// A unit is short, and is not one of the words that stand for a number that is not there.
bool MayBeUnit(std::string_view cell) {
  constexpr size_t kLongestUnit = 24;
  return cell.size() <= kLongestUnit && !IsMissing(cell) &&
         !StartsWithAny(LowerStart(cell),
                        {"unk", "missing", "no ", "not ", "inf", "-inf", "tbd", "<", ">"}) &&
         (!absl::ascii_isdigit(cell[0]) || StartsWithAny(cell, {"1/", "10^", "1000"}));
}

// Whether the header is 0, 1, 2 and so on, which is what pandas writes for columns with no names.
bool CountsUp(SampleRow header) {
  if (header[0].empty()) header = header.subspan(1);
  for (size_t i = 0; i < header.size(); ++i) {
    if (header[i] != Text(i)) return false;
  }
  return true;
}

bool HasWords(std::string_view cell) {
  return cell.find(' ') != std::string_view::npos && std::ranges::any_of(cell, [](unsigned char c) {
           return absl::ascii_isalpha(c) || c > 0x7F;
         });
}

// Such as "Source: the census".
bool IsHeadedAsNote(std::string_view cell) {
  const std::string start = LowerStart(cell);
  return StartsWithAny(start, {"source:", "sources:", "note:", "notes:"}) || start == "notes" ||
         start == "sources";
}

bool IsMarkedAsNote(std::string_view cell) {
  // The last three are a dagger, a double dagger and the copyright sign.
  return HasWords(cell) && StartsWithAny(cell, {"*", "#", "(", "[", "\u2020", "\u2021", "\u00A9"});
}

// Whether the text reads as a sentence or a caption, and not as a name such as "Mary Ann Smith".
bool IsProse(std::string_view text) {
  if (text.find(": ") != std::string_view::npos) return true;
  const auto starts_small_word = [](char before, char c) {
    return before == ' ' && !absl::ascii_isupper(c);
  };
  return std::ranges::count(text, ' ') > 1 &&
         std::ranges::adjacent_find(text, starts_small_word) != text.end();
}

}  // namespace

bool IsRule(SampleRow cells) {
  const auto is_dashes = [](const std::string& cell) {
    return cell.empty() ||
           (cell.size() >= 3 && cell.find_first_not_of("-=:+") == std::string::npos);
  };
  return std::ranges::all_of(cells, is_dashes);
}

bool IsUnitsRow(SampleRow cells, const SampleRows& below) {
  if (IsRule(cells) || std::ranges::any_of(cells, IsNumber)) return false;
  size_t units = 0, other_words = 0;
  for (size_t i = 0; i < cells.size(); ++i) {
    if (IsMissing(cells[i])) continue;
    if (Recurs(cells, i, below)) return false;
    if (SampleHoldsNumbers(below, i)) {
      if (!MayBeUnit(cells[i])) return false;
      // Any other word, such as "absent", may be a row's way to say that it has no number.
      if (IsKnownUnit(cells[i]) || StartsWithAny(cells[i], {"(", "["})) ++units;
    } else if (!StartsWithAny(cells[i], {"(", "["}) && !LowerStart(cells[i]).starts_with("unit")) {
      ++other_words;
    }
  }
  // One stray word among numbers may be in a row, if the other cells could be a row's too.
  return units > 1 || (units == 1 && other_words == 0);
}

bool MayBeRow(SampleRow header, const SampleRows& below) {
  for (size_t i = 0; i < header.size(); ++i) {
    if (!header[i].empty() && (IsNumber(header[i]) || Recurs(header, i, below))) return true;
  }
  return false;
}

bool IsPlainlyRow(SampleRow header, size_t known, const SampleRows& below) {
  if (!Recurs(header, known, below) || CountsUp(header)) return false;
  bool has_numbers = false, all_recur = true;
  for (size_t i = 0; i < header.size(); ++i) {
    if (IsMissing(header[i])) continue;
    if (SampleHoldsNumbers(below, i)) {
      if (!IsNumber(header[i])) return false;
      has_numbers = true;
    } else if (!Recurs(header, i, below)) {
      all_recur = false;
    }
  }
  return has_numbers || all_recur;
}

bool StartWithWords(const SampleRows& rows, size_t width) {
  return std::ranges::any_of(rows, [&](SampleRow row) {
    const size_t filled = row.size() - std::ranges::count(row, "");
    return filled > 1 && row.size() == width && HasWords(row[0]) && !IsHeadedAsNote(row[0]);
  });
}

bool MayBeNote(Cells cells, const NoteContext& context) {
  const auto is_filled = [](std::string_view cell) { return !Trimmed(cell).empty(); };
  const auto first = std::ranges::find_if(cells, is_filled);
  if (first == cells.end()) return false;
  const std::string_view text = Trimmed(*first);
  if (IsCodeFence(text)) return true;
  // A spreadsheet pads a note with empty cells, and an editor leaves its commas unquoted.
  const bool is_alone = std::none_of(first + 1, cells.end(), is_filled);
  if (!is_alone && !context.has_wrong_width)
    return !context.rows_start_with_words && IsHeadedAsNote(text);
  if (IsNumber(text)) return false;
  if (context.follows_note || IsHeadedAsNote(text) || IsMarkedAsNote(text)) return true;
  if (!HasWords(text)) return false;
  // A sentence has a space after each comma, and a row that was cut off does not.
  const auto is_value = [&](std::string_view cell) {
    return is_filled(cell) && !cell.starts_with(' ');
  };
  if (std::any_of(first + 1, cells.end(), is_value)) return false;
  if (context.follows_blank) return true;
  // Otherwise it must differ from the rows' first cells.
  return first == cells.begin() && !context.rows_start_with_words && IsProse(text);
}

}  // namespace scull
