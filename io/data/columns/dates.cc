#include "scull/io/data/columns/dates.h"

#include <algorithm>
#include <array>
#include <span>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/time/time.h"
#include "scull/io/data/columns/cells.h"

namespace scull {
namespace {

constexpr size_t kLongestDate = 64;

constexpr std::array<std::string_view, 12> kMonths = {
    "january", "february", "march",     "april",   "may",      "june",
    "july",    "august",   "september", "october", "november", "december"};
constexpr std::array<std::string_view, 7> kWeekdays = {
    "monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"};
// Hours east of Greenwich. CST is North America's and BST is Britain's.
constexpr std::pair<std::string_view, int> kZones[] = {
    {"z", 0},    {"utc", 0},   {"gmt", 0},   {"wet", 0},  {"west", 1}, {"bst", 1},  {"cet", 1},
    {"cest", 2}, {"eet", 2},   {"eest", 3},  {"msk", 3},  {"hkt", 8},  {"sgt", 8},  {"jst", 9},
    {"kst", 9},  {"aest", 10}, {"aedt", 11}, {"est", -5}, {"edt", -4}, {"cst", -6}, {"cdt", -5},
    {"mst", -7}, {"mdt", -6},  {"pst", -8},  {"pdt", -7}};

// The place, from 1, of the name that starts with these three or more letters; 0 if none does.
int NumberOfName(std::span<const std::string_view> names, std::string_view word) {
  if (word.size() < 3) return 0;
  const auto found = std::ranges::find_if(names, [&](auto name) { return name.starts_with(word); });
  return found == names.end() ? 0 : static_cast<int>(found - names.begin()) + 1;
}

// `digits` has at most nine.
int ValueOfDigits(std::string_view digits) {
  int value = 0;
  for (const char digit : digits) value = value * 10 + (digit - '0');
  return value;
}

// Takes pieces from the start of a text in lower case.
struct Scanner {
  std::string_view TakeWhile(auto belongs) {
    const size_t length = std::ranges::find_if_not(rest, belongs) - rest.begin();
    const std::string_view taken = rest.substr(0, length);
    rest.remove_prefix(length);
    return taken;
  }
  std::string_view Digits() { return TakeWhile(absl::ascii_isdigit); }
  std::string_view Letters() { return TakeWhile(absl::ascii_isalpha); }
  std::string_view AnyOf(std::string_view marks) {
    return TakeWhile([&](char c) { return marks.find(c) != std::string_view::npos; });
  }
  bool Take(std::string_view piece) {
    if (!rest.starts_with(piece)) return false;
    rest.remove_prefix(piece.size());
    return true;
  }

  std::string_view rest;
};

// A year, a month or a day, before it is known which.
struct Piece {
  bool is_short() const { return digits == 1 || digits == 2; }
  bool is_name() const { return digits == 0; }
  bool may_be_year() const { return digits == 2 || digits == 4; }
  int Year() const { return digits == 4 ? value : value + (value < 69 ? 2000 : 1900); }

  int value = 0;
  size_t digits = 0;
};

std::optional<Piece> ReadPiece(Scanner& text) {
  const std::string_view digits = text.Digits();
  if (digits.size() > 8) return std::nullopt;
  if (digits.empty()) {
    const int month = NumberOfName(kMonths, text.Letters());
    return month > 0 ? std::optional(Piece{month, 0}) : std::nullopt;
  }
  for (const char* ordinal : {"st", "nd", "rd", "th"}) {
    if (text.Take(ordinal)) break;
  }
  return Piece{ValueOfDigits(digits), digits.size()};
}

std::optional<absl::CivilDay> ValidDay(int year, int month, int day) {
  const absl::CivilDay civil(year, month, day);
  if (civil.month() != month || civil.day() != day) return std::nullopt;
  return civil;
}

// A month of a year, such as 2024-01 or Jan 2024, is its first day.
std::optional<absl::CivilDay> MonthOfYear(Piece first, std::string_view mark, Piece second) {
  if (second.digits == 4) std::swap(first, second);
  const bool is_month = second.is_name() || (second.digits == 2 && (mark == "-" || mark == "/"));
  if (first.digits != 4 || !is_month) return std::nullopt;
  return ValidDay(first.value, second.value, 1);
}

std::optional<absl::CivilDay> DayInOrder(int first, int second, int year, DateOrder order) {
  const std::optional<absl::CivilDay> day_first = ValidDay(year, second, first);
  const std::optional<absl::CivilDay> month_first = ValidDay(year, first, second);
  if (order == DateOrder::kDayFirst) return day_first;
  if (order == DateOrder::kMonthFirst) return month_first;
  if (day_first && month_first && *day_first != *month_first) return std::nullopt;
  return day_first ? day_first : month_first;
}

std::optional<absl::CivilDay> ReadDay(Scanner& text, DateOrder order) {
  constexpr std::string_view kMarks = "-/., ";
  if (Scanner after = text; NumberOfName(kWeekdays, after.Letters()) > 0) {
    after.AnyOf(kMarks);
    text = after;
  }
  const std::optional<Piece> first = ReadPiece(text);
  if (!first) return std::nullopt;
  if (first->digits == 8)
    return ValidDay(first->value / 10000, first->value / 100 % 100, first->value % 100);
  const std::string_view mark = text.AnyOf(kMarks);
  const std::optional<Piece> second = ReadPiece(text);
  if (!second) return std::nullopt;
  if (text.rest.empty()) return MonthOfYear(*first, mark, *second);
  const std::string_view second_mark = text.AnyOf(kMarks);
  const std::optional<Piece> third = ReadPiece(text);
  if (!third) return std::nullopt;

  const bool has_name = first->is_name() || second->is_name();
  if (!has_name && (mark != second_mark || mark.find_first_of("-/.") != 0)) return std::nullopt;
  if (first->digits == 4 && second->digits <= 2 && third->is_short())
    return ValidDay(first->value, second->value, third->value);
  const bool is_like_version =  // Such as 1.2.10.
      mark == "." && third->is_short() && (first->digits == 1 || second->digits == 1);
  if (order == DateOrder::kYearFirst && !has_name) {
    const bool ends_with_day = third->digits == 2 || (third->digits == 1 && mark == "/");
    if (first->digits != 2 || !second->is_short() || !ends_with_day || is_like_version)
      return std::nullopt;
    return ValidDay(first->Year(), second->value, third->value);
  }
  if (!third->may_be_year()) return std::nullopt;
  if (first->is_name() && second->is_short())
    return ValidDay(third->Year(), first->value, second->value);
  if (first->is_short() && second->is_name())
    return ValidDay(third->Year(), second->value, first->value);
  if (!first->is_short() || !second->is_short() || is_like_version) return std::nullopt;
  return DayInOrder(first->value, second->value, third->Year(), order);
}

std::optional<int> ReadUpTo(Scanner& text, int most) {
  const std::string_view digits = text.Digits();
  if (digits.empty() || digits.size() > 2 || ValueOfDigits(digits) > most) return std::nullopt;
  return ValueOfDigits(digits);
}

// The time since midnight.
std::optional<absl::Duration> ReadTime(Scanner& text) {
  std::optional<int> hour = ReadUpTo(text, 24), minute = 0, second = 0;
  const bool has_minutes = text.Take(":");
  if (has_minutes) minute = ReadUpTo(text, 59);
  if (text.Take(":")) second = ReadUpTo(text, 60);
  if (!hour || !minute || !second) return std::nullopt;
  std::string nanoseconds;
  if (text.Take(".") || text.Take(",")) nanoseconds = text.Digits();
  nanoseconds.resize(9, '0');

  text.AnyOf(" ");
  const bool is_morning = text.Take("am") || text.Take("a.m.");
  const bool is_afternoon = !is_morning && (text.Take("pm") || text.Take("p.m."));
  if (is_morning || is_afternoon) {
    if (*hour > 12) return std::nullopt;
    hour = *hour % 12 + (is_afternoon ? 12 : 0);
  } else if (!has_minutes) {
    return std::nullopt;
  }
  return absl::Hours(*hour) + absl::Minutes(*minute) + absl::Seconds(*second) +
         absl::Nanoseconds(ValueOfDigits(nanoseconds));
}

// How far the zone is ahead of UTC. It is a name, an offset, both or neither.
std::optional<absl::Duration> ReadZone(Scanner& text) {
  text.AnyOf(" ");
  absl::Duration ahead;
  if (const std::string_view name = text.Letters(); !name.empty()) {
    const auto zone = std::ranges::find(kZones, name, [](const auto& z) { return z.first; });
    if (zone == std::end(kZones)) return std::nullopt;
    ahead = absl::Hours(zone->second);
  }
  const bool is_west = text.Take("-");
  if (!is_west && !text.Take("+")) return ahead;
  std::string_view hours = text.Digits(), minutes;
  if (hours.size() == 4) {
    minutes = hours.substr(2);
    hours = hours.substr(0, 2);
  } else if (text.Take(":")) {
    minutes = text.Digits();
  }
  if (hours.empty() || hours.size() > 2 || minutes.size() > 2) return std::nullopt;
  if (ValueOfDigits(hours) > 23 || ValueOfDigits(minutes) > 59) return std::nullopt;
  // A name after the offset, as in "+0100 CET", says nothing more.
  text.AnyOf(" ");
  text.Letters();
  ahead = absl::Hours(ValueOfDigits(hours)) + absl::Minutes(ValueOfDigits(minutes));
  return is_west ? -ahead : ahead;
}

}  // namespace

std::string ToString(DateOrder order) {
  if (order == DateOrder::kUnsure) return "";
  if (order == DateOrder::kYearFirst) return "year_first";
  return order == DateOrder::kDayFirst ? "day_first" : "month_first";
}

std::optional<DateOrder> ParseDateOrder(std::string_view name) {
  for (const DateOrder order :
       {DateOrder::kUnsure, DateOrder::kDayFirst, DateOrder::kMonthFirst, DateOrder::kYearFirst}) {
    if (ToString(order) == name) return order;
  }
  return std::nullopt;
}

std::optional<Date> ParseDate(std::string_view cell, DateOrder order) {
  if (Trimmed(cell).size() > kLongestDate) return std::nullopt;
  // CategoryOf makes each kind of space a plain one, but for the narrow one before AM or PM.
  std::string lower = absl::AsciiStrToLower(CategoryOf(cell));
  constexpr std::string_view kNarrowSpace = "\u202F";
  if (const size_t at = lower.find(kNarrowSpace); at != std::string::npos)
    lower.replace(at, kNarrowSpace.size(), " ");

  Scanner text{lower};
  const std::optional<absl::CivilDay> day = ReadDay(text, order);
  if (!day) return std::nullopt;
  std::optional<absl::Duration> time = absl::ZeroDuration(), zone = absl::ZeroDuration();
  if (!text.rest.empty()) {
    if (!text.Take(" at ") && text.AnyOf("t, :_").empty()) return std::nullopt;
    time = ReadTime(text);
    zone = ReadZone(text);
  }
  if (!time || !zone || !text.rest.empty()) return std::nullopt;
  const absl::CivilSecond midnight(*day);
  const absl::Duration since_1970 =
      absl::Seconds(midnight - absl::CivilSecond(1970)) + *time - *zone;
  return Date{absl::ToDoubleSeconds(since_1970) / kSecondsInDay,
              midnight + absl::ToInt64Seconds(*time)};
}

std::optional<double> ParseTimeOfDay(std::string_view cell) {
  // A score such as 2:1 has no minutes.
  const size_t colon = cell.find(':');
  if (colon == std::string_view::npos || Scanner{cell.substr(colon + 1)}.Digits().size() != 2)
    return std::nullopt;
  const std::optional<Date> on_first_day =
      ParseDate(std::string("1970-01-01 ").append(Trimmed(cell)), DateOrder::kUnsure);
  if (!on_first_day) return std::nullopt;
  return static_cast<double>(on_first_day->written - absl::CivilSecond(1970)) / 3600;
}

bool IsSeason(std::string_view cell) {
  Scanner text{cell};
  const std::string_view first = text.Digits(), mark = text.AnyOf("-/"), second = text.Digits();
  return first.size() == 4 && mark.size() == 1 && second.size() == 2 && text.rest.empty() &&
         (ValueOfDigits(first) + 1) % 100 == ValueOfDigits(second);
}

}  // namespace scull
