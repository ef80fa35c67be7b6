#include "scull/io/data/forecast/time_step.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "absl/strings/numbers.h"
#include "absl/strings/str_format.h"
#include "absl/time/time.h"
#include "scull/io/data/columns/dates.h"

namespace scull {
namespace {

using MomentsBySeries = std::vector<std::vector<Moment>>;

constexpr char kMonth[] = "month", kDay[] = "day", kSecond[] = "second";
constexpr double kDaysInMonth = 365.25 / 12;
constexpr int kDaysInWeek = 7;
// A time may miss its step by this share of one, as a logger's clock or a rounded number does.
constexpr double kSlack = 0.05;

int WeekdayOf(absl::CivilDay day) { return static_cast<int>(absl::GetWeekday(day)); }

bool IsSkipped(absl::CivilDay day, const TimeStep& step) {
  return std::ranges::count(step.skipped_weekdays, WeekdayOf(day)) > 0;
}

// The least distance between neighbours that at least a twentieth of them do not exceed, so that
// neither gaps nor a few stray rows decide it. It is the median of the distances near that one.
std::optional<double> UsualDistance(const MomentsBySeries& all, double (*place)(const Moment&)) {
  std::vector<double> distances;
  for (const std::vector<Moment>& series : all) {
    for (size_t i = 1; i < series.size(); ++i)
      distances.push_back(place(series[i]) - place(series[i - 1]));
  }
  if (distances.empty()) return std::nullopt;
  std::ranges::sort(distances);
  const double low = distances[distances.size() / 20];
  const auto begin = std::ranges::lower_bound(distances, low * (1 - 4 * kSlack));
  const auto end = std::ranges::upper_bound(distances, low * (1 + 4 * kSlack));
  return begin[(end - begin) / 2];
}

double ValueOf(const Moment& moment) { return moment.value; }
double DayOf(const Moment& moment) {
  return static_cast<double>(absl::CivilDay(moment.Written()) - absl::CivilDay(1970));
}
double MonthOf(const Moment& moment) {
  return static_cast<double>(absl::CivilMonth(moment.Written()) - absl::CivilMonth(1970));
}

// Whether no month has two rows of one series, as one soon would with a step of four weeks.
bool AreInDifferentMonths(const MomentsBySeries& all) {
  return std::ranges::all_of(all, [](const std::vector<Moment>& series) {
    return std::ranges::adjacent_find(series, {}, MonthOf) == series.end();
  });
}

// The days of the week that have no row, in series long enough to tell.
std::vector<int> UnusedWeekdays(const MomentsBySeries& all) {
  constexpr double kLeastSpan = 3 * kDaysInWeek;
  std::array<bool, kDaysInWeek> is_used = {};
  double span = 0;
  for (const std::vector<Moment>& series : all) {
    span = std::max(span, DayOf(series.back()) - DayOf(series.front()));
    for (const Moment& moment : series) is_used[WeekdayOf(absl::CivilDay(moment.Written()))] = true;
  }
  std::vector<int> unused;
  for (int weekday = 0; weekday < kDaysInWeek && span >= kLeastSpan; ++weekday) {
    if (!is_used[weekday]) unused.push_back(weekday);
  }
  return unused;
}

// The days after `from` and up to `to` that are not skipped.
int64_t CountedDays(absl::CivilDay from, absl::CivilDay to, const TimeStep& step) {
  const int64_t weeks = (to - from) / kDaysInWeek;
  int64_t days = weeks * (kDaysInWeek - std::ssize(step.skipped_weekdays));
  for (absl::CivilDay day = from + weeks * kDaysInWeek + 1; day <= to; ++day)
    days += IsSkipped(day, step) ? 0 : 1;
  return days;
}

absl::CivilDay LastDayOf(absl::CivilMonth month) { return absl::CivilDay(month + 1) - 1; }

// Without the noise of binary fractions: 0.3, and not 0.30000000000000004.
double Tidied(double number, int digits) {
  return absl::SimpleAtod(absl::StrFormat("%.*g", digits, number), &number) ? number : 0;
}

}  // namespace

std::optional<TimeStep> InferStep(const MomentsBySeries& series, bool are_dates) {
  const std::optional<double> distance = UsualDistance(series, ValueOf);
  if (!distance) return std::nullopt;
  if (!are_dates) return TimeStep{.size = Tidied(*distance, 12)};
  // The day on which clocks go forward has 23 hours.
  if (*distance < 0.9 * kSecondsInDay)
    return TimeStep{kSecond, *distance < 10 ? Tidied(*distance, 4) : std::round(*distance)};
  const double days = std::max(1.0, *UsualDistance(series, DayOf));
  if (days == 1) return TimeStep{kDay, 1, UnusedWeekdays(series)};
  const double months = std::round(days / kDaysInMonth);
  constexpr double kMostDaysOff = 3.5;  // February, or a last business day.
  if (months >= 1 && std::abs(days - months * kDaysInMonth) <= kMostDaysOff &&
      AreInDifferentMonths(series))
    return TimeStep{kMonth, months};
  return TimeStep{kDay, days};
}

absl::Status CheckStep(const TimeStep& step, bool are_dates) {
  constexpr double kLongest = 1e6;
  const bool counts_whole_units = step.unit == kMonth || step.unit == kDay;
  const bool has_unit = are_dates ? counts_whole_units || step.unit == kSecond : step.unit.empty();
  const bool has_size = step.size > 0 && std::isfinite(step.size) &&
                        (!are_dates || step.size <= kLongest) &&
                        (!counts_whole_units || step.size == std::floor(step.size));
  const bool has_days = step.skipped_weekdays.size() < size_t{kDaysInWeek} &&
                        (step.skipped_weekdays.empty() || (step.unit == kDay && step.size == 1));
  if (has_unit && has_size && has_days) return {};
  return InvalidArgument("a forecast cannot have a step of ", step.size, " ", Quoted(step.unit));
}

std::optional<int64_t> StepsBetween(const Moment& from, const Moment& to, const TimeStep& step) {
  constexpr double kMostSteps = 1e12;
  double distance = to.value - from.value;
  if (step.unit == kMonth) distance = MonthOf(to) - MonthOf(from);
  if (step.unit == kDay) {
    const absl::CivilDay last(to.Written());
    if (IsSkipped(last, step)) return std::nullopt;
    distance = static_cast<double>(CountedDays(absl::CivilDay(from.Written()), last, step));
  }
  const double steps = distance / step.size;
  // A week's row that a holiday has moved by a day or two is still that week's.
  const double slack = step.unit == kDay ? 0.3 : 2 * kSlack;
  if (!(std::abs(steps) <= kMostSteps) || std::abs(steps - std::round(steps)) > slack)
    return std::nullopt;
  return std::llround(steps);
}

Moment After(const Moment& from, int64_t count, const TimeStep& step) {
  const double distance = static_cast<double>(count) * step.size;
  if (step.unit != kMonth && step.unit != kDay) return {from.value + distance, from.zone_seconds};
  const absl::CivilSecond written = from.Written();
  const absl::CivilDay start(written);
  absl::CivilDay day = start;
  if (step.unit == kMonth) {
    const absl::CivilMonth month = absl::CivilMonth(start) + std::llround(distance);
    const bool is_last_day = start == LastDayOf(absl::CivilMonth(start));
    day = LastDayOf(month);
    if (!is_last_day) day = std::min(day, absl::CivilDay(month) + (start.day() - 1));
  } else if (step.skipped_weekdays.empty()) {
    day += std::llround(distance);
  } else {
    for (int64_t left = count; left > 0;) left -= IsSkipped(++day, step) ? 0 : 1;
  }
  return MomentAt(absl::CivilSecond(day) + (written - absl::CivilSecond(start)), from.zone_seconds);
}

double DaysIn(const TimeStep& step) {
  if (step.unit == kMonth) return step.size * kDaysInMonth;
  if (step.unit == kSecond) return step.size / kSecondsInDay;
  return step.unit == kDay ? step.size : 0;
}

int64_t NaturalSeason(const TimeStep& step) {
  constexpr int64_t kWeeksInYear = 52;
  if (step.unit == kDay && step.size == 1) return kDaysInWeek - std::ssize(step.skipped_weekdays);
  if (step.unit == kDay && step.size == kDaysInWeek) return kWeeksInYear;
  if (step.unit != kMonth && step.unit != kSecond) return 1;
  const double steps = (step.unit == kMonth ? 12 : kSecondsInDay) / step.size;
  return steps == std::floor(steps) ? static_cast<int64_t>(steps) : 1;
}

std::string Describe(const TimeStep& step) {
  if (step.unit.empty()) return Text(step.size);
  double size = step.size;
  std::string unit = step.unit;
  for (const char* larger : {"minute", "hour"}) {
    if (step.unit != kSecond || std::fmod(size, 60) != 0) break;
    size /= 60;
    unit = larger;
  }
  const size_t days = kDaysInWeek - step.skipped_weekdays.size();
  return Text(size, " ", unit, size == 1 ? "" : "s",
              step.skipped_weekdays.empty() ? "" : Text(" (", days, " a week)"));
}

std::string ToText(const Moment& moment, const TimeStep& step) {
  if (step.unit.empty()) return absl::StrFormat("%.15g", moment.value);
  const absl::CivilSecond written = moment.Written();
  if (step.unit != kSecond && written == absl::CivilDay(written))
    return absl::FormatCivilTime(absl::CivilDay(written));
  const absl::Time time = absl::FromUnixMillis(std::llround(moment.value * 1000));
  return absl::FormatTime(Text("%Y-%m-%d %H:%M:%E*S", moment.zone_seconds == 0 ? "" : "%Ez"), time,
                          absl::FixedTimeZone(moment.zone_seconds));
}

}  // namespace scull
