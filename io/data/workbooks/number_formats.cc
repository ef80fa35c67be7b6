#include "scull/io/data/workbooks/number_formats.h"

#include <algorithm>
#include <charconv>
#include <cmath>

#include "absl/strings/ascii.h"
#include "absl/time/civil_time.h"
#include "scull/framework/status.h"

namespace scull {
namespace {

using FormatKind = NumberFormat::Kind;

constexpr int64_t kMillisecondsInDay = 86'400'000;
constexpr double kDaysToYear10000 = 2'958'466;

std::string Padded(std::string digits, size_t width) {
  return digits.insert(0, width - std::min(width, digits.size()), '0');
}

// The fewest digits that read back as the same value, with an exponent only for extreme values.
std::string PlainText(double value) {
  if (value != 0 && (std::abs(value) < 1e-4 || std::abs(value) >= 1e21)) return Text(value);
  char text[64];
  return {text, std::to_chars(text, text + sizeof(text), value, std::chars_format::fixed).ptr};
}

// The hours may pass 24, as those of a duration do.
std::string TimeOfDayText(int64_t milliseconds) {
  const int64_t seconds = milliseconds / 1000, fraction = milliseconds % 1000;
  return Text(Padded(Text(seconds / 3600), 2), ":", Padded(Text(seconds / 60 % 60), 2), ":",
              Padded(Text(seconds % 60), 2), fraction == 0 ? "" : "." + Padded(Text(fraction), 3));
}

std::string SerialDateText(int64_t day, bool counts_from_1904) {
  if (counts_from_1904) return absl::FormatCivilTime(absl::CivilDay(1904, 1, 1) + day);
  // Day 1 is the first of January, and day 60 is a 29th of February that 1900 did not have.
  constexpr int64_t kFalseLeapDay = 60;
  return absl::FormatCivilTime(absl::CivilDay(1899, 12, 31) + day - (day >= kFalseLeapDay ? 1 : 0));
}

// The letters of a format's first section that stand for parts of the value, in lower case.
std::string PlaceholdersOf(std::string_view code) {
  std::string letters;
  for (size_t i = 0; i < code.size() && code[i] != ';'; ++i) {
    if (code[i] == '\\' || code[i] == '_' || code[i] == '*') {
      ++i;  // The next character is shown as it is, or as a space of its width.
    } else if (code[i] == '"') {
      i = std::min(code.size(), code.find('"', i + 1));
    } else if (code[i] == '[') {
      // Brackets hold a colour, a currency or a condition, or else elapsed time, as in [h]:mm.
      const size_t end = std::min(code.size(), code.find(']', i));
      if (code.substr(i + 1, end - i - 1).find_first_not_of("hHmMsS") == std::string_view::npos)
        letters += 'h';
      i = end;
    } else {
      letters += absl::ascii_tolower(code[i]);
    }
  }
  return letters;
}

}  // namespace

NumberFormat BuiltInFormat(int64_t id) {
  const auto is_within = [id](int64_t first, int64_t last) { return id >= first && id <= last; };
  // The ids from 27 to 36 and from 50 on are for East Asian and Thai locales.
  if (is_within(18, 21) || is_within(32, 33) || is_within(45, 47) || is_within(75, 76))
    return {FormatKind::kTime};
  if (id == 22) return {FormatKind::kDateAndTime};
  if (is_within(14, 17) || is_within(27, 36) || is_within(50, 58) || is_within(71, 74))
    return {FormatKind::kDate};
  return {};
}

NumberFormat FormatOfCode(std::string_view code) {
  constexpr size_t kMostPadding = 32;
  if (code.size() <= kMostPadding && code.find_first_not_of('0') == std::string_view::npos)
    return {FormatKind::kNumber, static_cast<int>(code.size())};
  const std::string letters = PlaceholdersOf(code);
  const auto has = [&](const char* any) { return letters.find_first_of(any) != std::string::npos; };
  // Zeros are a number's digits, unless they are fractions of a second.
  if (has("#?") || letters.starts_with('0') || letters.find("general") != std::string::npos)
    return {};
  // An m is a month, unless it stands with hours or seconds.
  const bool has_time = has("hs"), has_date = has("yd") || (has("m") && !has_time);
  if (has_date) return {has_time ? FormatKind::kDateAndTime : FormatKind::kDate};
  return {has_time ? FormatKind::kTime : FormatKind::kNumber};
}

std::string NumberAsText(double value, NumberFormat format, bool counts_from_1904) {
  if (format.kind == FormatKind::kNumber || value < 0 || value >= kDaysToYear10000) {
    const bool is_code = value >= 0 && value == std::floor(value);
    return Padded(PlainText(value), is_code ? format.least_digits : 0);
  }
  const int64_t milliseconds = std::llround(value * kMillisecondsInDay);
  const int64_t day = milliseconds / kMillisecondsInDay, time = milliseconds % kMillisecondsInDay;
  // A format that shows only the time may hide a date, but no duration lasts for ten years.
  constexpr int64_t kLongestDuration = 3650;
  if (format.kind == FormatKind::kTime && day < kLongestDuration)
    return TimeOfDayText(milliseconds);
  const std::string date = SerialDateText(day, counts_from_1904);
  return format.kind == FormatKind::kDate && time == 0 ? date
                                                       : Text(date, " ", TimeOfDayText(time));
}

}  // namespace scull
