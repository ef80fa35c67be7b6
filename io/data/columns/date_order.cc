// DateOrderEvidence, which dates.h declares.
#include <algorithm>
#include <cstdlib>

#include "scull/io/data/columns/dates.h"

namespace scull {
namespace {

// Every month has this many days, and few tables have a year that ends in it or in more.
constexpr int kLateDay = 28;
// With fewer changes of the date than this, its days may lie close together by chance.
constexpr int64_t kChangesToTrustSpread = 6;

bool IsLastOfMonth(absl::CivilSecond time) { return (absl::CivilDay(time) + 1).day() == 1; }

}  // namespace

void DateOrderEvidence::Reading::Add(const std::optional<Date>& date) {
  if (!date) return;
  const absl::CivilSecond now = date->written;
  if (++dates > 1 && now != latest) {
    const int64_t months = absl::CivilMonth(now) - absl::CivilMonth(latest);
    const bool keeps_day =
        now.day() == latest.day() || (IsLastOfMonth(now) && IsLastOfMonth(latest));
    const Step step =
        months != 0 && keeps_day ? Step{.months = months} : Step{.seconds = now - latest};
    if (++steps > 1 && step != latest_step) ++uneven_steps;
    latest_step = step;
  }
  latest = now;
}

bool DateOrderEvidence::Reading::IsEvenerThan(const Reading& other) const {
  return steps > 2 && 4 * uneven_steps <= steps && uneven_steps < other.uneven_steps;
}

void DateOrderEvidence::Range::Add(int value) {
  least = std::min(least, value);
  greatest = std::max(greatest, value);
}

bool DateOrderEvidence::Range::AreYearsBeside(const Range& days) const {
  // Monthly and yearly rows are dated at the start, the middle or the end of a month.
  const bool may_be_fixed_day = least >= kLateDay || (span() == 1 && (least == 1 || least == 15));
  if (may_be_fixed_day && days.greatest < kLateDay) return false;
  const bool days_fill_month = days.span() >= 30 && span() < kLateDay;
  return days_fill_month || days.span() >= 2 * span();
}

bool DateOrderEvidence::Add(std::string_view cell) {
  const std::optional<Date> day_first = ParseDate(cell, DateOrder::kDayFirst);
  const std::optional<Date> month_first = ParseDate(cell, DateOrder::kMonthFirst);
  const std::optional<Date> year_first = ParseDate(cell, DateOrder::kYearFirst);
  day_first_.Add(day_first);
  month_first_.Add(month_first);
  year_first_.Add(year_first);
  const auto differ = [](const std::optional<Date>& a, const std::optional<Date>& b) {
    return a && b && a->days != b->days;
  };
  const bool year_is_unsure = differ(year_first, day_first) || differ(year_first, month_first);
  if (year_is_unsure) {
    first_numbers_.Add(static_cast<int>(year_first->written.year() % 100));
    last_numbers_.Add(year_first->written.day());
  }
  if ((year_is_unsure || differ(day_first, month_first)) && unsure_cell_.empty())
    unsure_cell_ = cell;
  return day_first || month_first || year_first;
}

DateOrder DateOrderEvidence::OrderOfDayAndMonth() const {
  if (day_first_.dates != month_first_.dates)
    return day_first_.dates > month_first_.dates ? DateOrder::kDayFirst : DateOrder::kMonthFirst;
  if (day_first_.IsEvenerThan(month_first_)) return DateOrder::kDayFirst;
  return month_first_.IsEvenerThan(day_first_) ? DateOrder::kMonthFirst : DateOrder::kUnsure;
}

std::optional<bool> DateOrderEvidence::StartsWithYear(const Reading& year_last) const {
  const int64_t lead = year_first_.dates - year_last.dates;
  // A slip such as 31/02/24 is a date by the wrong order, so a few cells do not yet decide.
  const bool lead_is_clear = std::abs(lead) > std::max<int64_t>(1, year_last.dates / 50);
  if (lead_is_clear || first_numbers_.span() <= 0) return lead > 0;
  if (year_first_.IsEvenerThan(year_last)) return true;
  if (year_last.IsEvenerThan(year_first_)) return false;
  if (last_numbers_.AreYearsBeside(first_numbers_)) return false;
  if (first_numbers_.AreYearsBeside(last_numbers_) && year_first_.steps >= kChangesToTrustSpread)
    return true;
  if (lead != 0) return lead > 0;
  // A column of one day teaches the same by any order.
  if (first_numbers_.span() == 1 && last_numbers_.span() == 1 && year_last.steps == 0) return false;
  return std::nullopt;
}

DateOrder DateOrderEvidence::Order() const {
  const DateOrder year_last = OrderOfDayAndMonth();
  const std::optional<bool> starts_with_year =
      StartsWithYear(year_last == DateOrder::kMonthFirst ? month_first_ : day_first_);
  if (!starts_with_year) return DateOrder::kUnsure;
  return *starts_with_year ? DateOrder::kYearFirst : year_last;
}

}  // namespace scull
