#include "scull/io/data/forecast/calendar.h"

#include <algorithm>
#include <cmath>
#include <numbers>

namespace scull {
namespace {

struct Cycle {
  std::string_view name;
  double days;
};

constexpr Cycle kCycles[] = {{"hour", 1}, {"weekday", 7}, {"day_of_year", 365.2425}};

}  // namespace

std::vector<std::string> UsefulCalendarParts(double days_in_step, double days_of_training) {
  std::vector<std::string> parts;
  for (const Cycle& cycle : kCycles) {
    if (days_in_step > 0 && days_in_step <= 0.51 * cycle.days &&
        days_of_training >= 1.5 * cycle.days)
      parts.emplace_back(cycle.name);
  }
  return parts;
}

absl::Status CheckCalendarParts(const std::vector<std::string>& parts) {
  for (const std::string& part : parts) {
    if (std::ranges::count(kCycles, part, &Cycle::name) > 0) continue;
    return InvalidArgument("data.forecast.calendar has ", Quoted(part),
                           ", expected hour, weekday or day_of_year");
  }
  return {};
}

void AppendCalendar(const std::vector<std::string>& parts, const Moment& moment,
                    std::vector<float>& values) {
  const double days = (moment.value + moment.zone_seconds) / 86'400;
  for (const std::string& part : parts) {
    const double turns = days / std::ranges::find(kCycles, part, &Cycle::name)->days;
    const double angle = 2 * std::numbers::pi * (turns - std::floor(turns));
    for (int multiple = 1; multiple <= kValuesPerCalendarPart / 2; ++multiple) {
      values.push_back(static_cast<float>(std::sin(multiple * angle)));
      values.push_back(static_cast<float>(std::cos(multiple * angle)));
    }
  }
}

}  // namespace scull
