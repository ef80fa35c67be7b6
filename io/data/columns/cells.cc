#include "scull/io/data/columns/cells.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>

#include "absl/strings/ascii.h"
#include "scull/framework/status.h"
#include "scull/io/data/text/unicode.h"

namespace scull {
namespace {

using Pieces = std::initializer_list<std::string_view>;

constexpr std::string_view kNoBreakSpace = "\u00A0", kNarrowSpace = "\u202F";

bool IsDigit(char c) { return c >= '0' && c <= '9'; }

bool DropPrefix(std::string_view& text, Pieces pieces) {
  const auto found = std::ranges::find_if(pieces, [&](auto p) { return text.starts_with(p); });
  if (found != pieces.end()) text.remove_prefix(found->size());
  return found != pieces.end();
}

bool DropSuffix(std::string_view& text, Pieces pieces) {
  const auto found = std::ranges::find_if(pieces, [&](auto p) { return text.ends_with(p); });
  if (found != pieces.end()) text.remove_suffix(found->size());
  return found != pieces.end();
}

std::optional<double> PlainNumber(std::string_view text) {
  double value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error != std::errc() || end != text.data() + text.size() || !std::isfinite(value))
    return std::nullopt;
  return value;
}

size_t LeadingDigits(std::string_view text) {
  return std::ranges::find_if_not(text, IsDigit) - text.begin();
}

// Reads digits, which may be in groups of three, and then `decimal` and the rest.
std::optional<double> GroupedNumber(std::string_view text, char decimal) {
  std::string plain(text.substr(0, LeadingDigits(text)));
  text.remove_prefix(plain.size());
  const bool may_group = !plain.empty() && plain.size() <= 3 && plain[0] != '0';
  while (may_group && DropPrefix(text, {decimal == '.' ? "," : ".", " ", "'", "\u2019",
                                        kNoBreakSpace, kNarrowSpace})) {
    if (LeadingDigits(text) != 3) return std::nullopt;
    plain += text.substr(0, 3);
    text.remove_prefix(3);
  }
  if (text.starts_with(decimal)) {
    plain += '.';
    text.remove_prefix(1);
  }
  if (plain.empty() || text.find('.') != std::string_view::npos) return std::nullopt;
  return PlainNumber(plain += text);
}

std::optional<double> DecoratedNumber(std::string_view text, char decimal) {
  // Dollar, euro, pound, yen and rupee.
  const Pieces currencies = {"$", "\u20AC", "\u00A3", "\u00A5", "\u20B9"};
  const Pieces minus = {"-", "\u2212"};
  const bool bracketed = text.starts_with('(') && text.ends_with(')');
  if (bracketed) text = text.substr(1, text.size() - 2);
  bool negative = bracketed || DropPrefix(text, minus);
  if (!negative) DropPrefix(text, {"+"});
  const bool is_money = DropPrefix(text, currencies) || DropSuffix(text, currencies);
  const bool is_percent = !is_money && DropSuffix(text, {"%"});
  text = Trimmed(text);
  if (is_money && !negative) negative = DropPrefix(text, minus);
  const std::optional<double> value = GroupedNumber(text, decimal);
  if (!value) return std::nullopt;
  return (negative ? -*value : *value) / (is_percent ? 100 : 1);
}

}  // namespace

std::string_view Trimmed(std::string_view text) {
  const auto is_plain = [](char c) { return c > ' ' && c < 0x7F; };
  if (text.empty() || (is_plain(text.front()) && is_plain(text.back()))) return text;
  const Pieces spaces = {" ", "\t", "\r", "\n", kNoBreakSpace, kNarrowSpace, "\u200B", "\uFEFF"};
  while (DropPrefix(text, spaces) || DropSuffix(text, spaces)) {
  }
  return text;
}

std::string FoldedName(std::string_view name) {
  std::string folded = Lowercase(CategoryOf(name));
  std::erase_if(folded, [](char c) { return c == ' ' || c == '_' || c == '-'; });
  return folded;
}

std::string CategoryOf(std::string_view cell) {
  cell = Trimmed(cell);
  const size_t sign = cell.starts_with('-') ? 1 : 0;
  if (const size_t end = sign + LeadingDigits(cell.substr(sign)); end > sign) {
    const std::string_view rest = cell.substr(end);
    if (rest == ".0" || rest == ".00" || rest == ",0" || rest == ",00") cell = cell.substr(0, end);
  }
  std::string category;
  while (!cell.empty()) {
    const bool may_be_space = !absl::ascii_isgraph(cell.front());
    if (may_be_space && DropPrefix(cell, {" ", "\t", "\r", "\n", kNoBreakSpace})) {
      if (!category.ends_with(' ')) category += ' ';
    } else {
      category += cell.front();
      cell.remove_prefix(1);
    }
  }
  return Composed(category);
}

std::string Quoted(std::string_view cell) {
  constexpr size_t kLongest = 60;
  const std::string_view shown = cell.substr(0, ValidUtf8Length(cell.substr(0, kLongest)));
  return Text("'", shown, shown.size() < cell.size() ? "...'" : "'");
}

bool IsMissing(std::string_view cell) {
  cell = Trimmed(cell);
  // Most cells are told from the words below by their length or by a last digit, which is faster.
  if (cell.size() > (cell.starts_with('#') ? 7 : 4) || (!cell.empty() && IsDigit(cell.back())))
    return false;
  static constexpr std::array<std::string_view, 18> kWords = {
      "#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!", "",  "na", "n/a",
      "#n/a",    "<na>",    "nan",   "null",  "none",   "\\n",    "?", "-",  "\u2014"};
  return std::ranges::count(kWords, absl::AsciiStrToLower(std::string(cell))) > 0;
}

std::optional<double> ParseNumber(std::string_view cell, DecimalMark mark) {
  if (mark == DecimalMark::kPoint) {
    const std::optional<double> plain = PlainNumber(cell);
    return plain ? plain : DecoratedNumber(Trimmed(cell), '.');
  }
  const std::optional<double> by_comma = DecoratedNumber(Trimmed(cell), ',');
  if (mark == DecimalMark::kComma) return by_comma;
  const std::optional<double> by_point = DecoratedNumber(Trimmed(cell), '.');
  if (by_point && by_comma && *by_point != *by_comma) return std::nullopt;
  return by_point ? by_point : by_comma;
}

void DecimalEvidence::Add(std::string_view cell) {
  constexpr int64_t kEnough = 1000;
  constexpr size_t kLongestNumber = 64;
  if (points_ + commas_ >= kEnough || cell.size() > kLongestNumber ||
      cell.find_first_of(".,") == std::string_view::npos)
    return;
  const bool by_point = ParseNumber(cell, DecimalMark::kPoint).has_value();
  const bool by_comma = ParseNumber(cell, DecimalMark::kComma).has_value();
  points_ += by_point && !by_comma;
  commas_ += by_comma && !by_point;
  has_unsure_comma_ |= by_point && by_comma && cell.find(',') != std::string_view::npos;
}

void DecimalEvidence::Add(const DecimalEvidence& other) {
  points_ += other.points_;
  commas_ += other.commas_;
}

DecimalMark DecimalEvidence::Mark(DecimalMark otherwise) const {
  if (points_ == commas_) return otherwise;
  return points_ > commas_ ? DecimalMark::kPoint : DecimalMark::kComma;
}

}  // namespace scull
