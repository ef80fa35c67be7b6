#include "scull/io/data/columns/spellings.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "scull/io/data/columns/cells.h"
#include "scull/io/data/text/unicode.h"

namespace scull {
namespace {

bool IsOneOf(std::string_view text, std::initializer_list<std::string_view> choices) {
  return std::ranges::find(choices, text) != choices.end();
}

void AddPlace(const std::string& key, int64_t place,
              std::unordered_map<std::string, int64_t>& places) {
  const auto [entry, is_new] = places.emplace(key, place);
  if (!is_new) entry->second = -1;
}

}  // namespace

std::string SpellingOf(std::string_view cell) { return Lowercase(CategoryOf(cell)); }

bool IsAmong(const std::vector<std::string>& spellings, std::string_view cell) {
  return !spellings.empty() && std::ranges::count(spellings, SpellingOf(cell)) > 0;
}

std::optional<bool> TruthOf(std::string_view spelling) {
  if (IsOneOf(spelling, {"true", "yes", "y", "1"})) return true;
  if (IsOneOf(spelling, {"false", "no", "n", "0"})) return false;
  return std::nullopt;
}

bool AreTruths(const std::vector<std::string>& spellings) {
  return std::ranges::all_of(spellings, [](const std::string& spelling) {
    return TruthOf(spelling).has_value() || IsMissing(spelling) || SaysNoValue(spelling);
  });
}

bool SaysNoValue(std::string_view spelling) {
  return IsOneOf(spelling, {"inf", "+inf", "-inf", "infinity", "-infinity", "\u221E", "unknown",
                            "missing", "no data", "not available", "not applicable", "n.a.", "nat",
                            "undefined", ".", "..", "--", "\u2013",
                            // MySQL writes these for a date that is not there.
                            "0000-00-00", "0000-00-00 00:00:00"});
}

std::string Narrowed(std::string_view cell) {
  constexpr char32_t kFirstWide = 0xFF01, kLastWide = 0xFF5E;
  if (IsAscii(cell)) return std::string(cell);
  std::string narrow;
  for (const char32_t point : CodePoints(cell)) {
    const bool is_wide = point >= kFirstWide && point <= kLastWide;
    AppendUtf8(is_wide ? point - kFirstWide + U'!' : point, narrow);
  }
  return narrow;
}

std::string WithoutSlips(std::string_view spelling) {
  std::string plain = Narrowed(spelling);
  if (plain.size() < 2 || !plain.ends_with('.') || SaysNoValue(plain)) return plain;
  const char before = plain[plain.size() - 2];
  if (absl::ascii_isalpha(before) || !absl::ascii_isascii(before)) plain.pop_back();
  return plain;
}

std::optional<Quantity> SplitUnit(std::string_view cell) {
  constexpr size_t kLongestUnit = 16;
  cell = Trimmed(cell);
  const size_t end = cell.find_first_not_of("0123456789+-.,' ");
  if (end == 0 || end == std::string_view::npos) return std::nullopt;
  const Quantity quantity{Trimmed(cell.substr(0, end)), Trimmed(cell.substr(end))};
  std::string_view letters = quantity.unit;
  if (letters.ends_with('2') || letters.ends_with('3')) letters.remove_suffix(1);  // As in m2.
  const bool is_unit = !letters.empty() && letters.size() <= kLongestUnit &&
                       !absl::ascii_ispunct(letters[0]) &&
                       std::ranges::none_of(letters, absl::ascii_isdigit);
  if (!is_unit || !absl::ascii_isdigit(quantity.number.back())) return std::nullopt;
  return quantity;
}

bool NameHasWord(std::string_view name, std::initializer_list<std::string_view> words) {
  std::vector<std::string> parts(1);
  char previous = ' ';
  for (const char c : name) {
    const bool starts_word = absl::ascii_isupper(c) && absl::ascii_islower(previous);
    if (starts_word || !absl::ascii_isalpha(c)) parts.emplace_back();
    if (absl::ascii_isalpha(c)) parts.back() += absl::ascii_tolower(c);
    previous = c;
  }
  return std::ranges::any_of(parts, [&](std::string_view part) {
    return IsOneOf(part, words) ||
           (part.ends_with('s') && IsOneOf(part.substr(0, part.size() - 1), words));
  });
}

CategoryFinder::CategoryFinder(const Column& column, bool is_label) : is_label_(is_label) {
  std::vector<std::string> spellings;
  for (const std::string& name : column.vocabulary) spellings.push_back(Lowercase(name));
  std::vector<std::string> plain;
  std::ranges::transform(spellings, std::back_inserter(plain), WithoutSlips);
  holds_truths_ = AreTruths(plain);
  for (int64_t place = 0; place < std::ssize(spellings); ++place) {
    by_name_[column.vocabulary[place]] = place;
    AddPlace(spellings[place], place, by_spelling_);
    if (column.merges_spellings) AddPlace(MeaningOf(spellings[place]), place, by_meaning_);
  }
}

std::string CategoryFinder::MeaningOf(const std::string& spelling) const {
  if (!is_label_ && IsMissing(spelling)) return "";
  const std::string narrow = WithoutSlips(spelling);
  if (const std::optional<bool> truth = TruthOf(narrow); truth && holds_truths_)
    return *truth ? "1" : "0";
  // A code may have more digits than a double holds.
  if (!narrow.empty() && std::ranges::all_of(narrow, absl::ascii_isdigit))
    return narrow.substr(std::min(narrow.find_first_not_of('0'), narrow.size() - 1));
  const std::optional<double> number = ParseNumber(narrow, DecimalMark::kUnsure);
  return number ? Text(*number) : narrow;
}

int64_t CategoryFinder::Find(std::string_view cell) const {
  const std::string name = CategoryOf(cell);
  if (const auto found = by_name_.find(name); found != by_name_.end()) return found->second;
  const std::string spelling = Lowercase(name);
  if (const auto found = by_spelling_.find(spelling); found != by_spelling_.end())
    return found->second;
  if (by_meaning_.empty()) return -1;
  const auto found = by_meaning_.find(MeaningOf(spelling));
  return found == by_meaning_.end() ? -1 : found->second;
}

}  // namespace scull
