// Counts time in the steps of a series: hours, days, business days, months or plain numbers.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "scull/io/data/forecast/forecast.h"
#include "scull/io/data/splits/row_times.h"

namespace scull {

// The step of some series, each with its moments in rising order and no two equal. No value if no
// series has two.
std::optional<TimeStep> InferStep(const std::vector<std::vector<Moment>>& series, bool are_dates);
// Refuses a stored step that InferStep cannot have given.
absl::Status CheckStep(const TimeStep& step, bool are_dates);

// No value if `to` is not a whole number of steps from `from`.
std::optional<int64_t> StepsBetween(const Moment& from, const Moment& to, const TimeStep& step);
// `count` is not negative. The last day of a month stays the last day.
Moment After(const Moment& from, int64_t count, const TimeStep& step);

// The length of a step in days; 0 if the times are numbers.
double DaysIn(const TimeStep& step);
// The steps in a day, a week or a year, whichever is the shortest with several; otherwise 1.
int64_t NaturalSeason(const TimeStep& step);

// Such as "1 hour" or "3 months".
std::string Describe(const TimeStep& step);
// As a number, or as a date such as 2024-01-31 with as much of the time as the step needs.
std::string ToText(const Moment& moment, const TimeStep& step);

}  // namespace scull
