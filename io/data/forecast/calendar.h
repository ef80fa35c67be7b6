// Tells a model where a time lies in the day, the week and the year.
#pragma once

#include <string>
#include <vector>

#include "scull/io/data/splits/row_times.h"

namespace scull {

// Each part of the calendar is a sine and a cosine at one, two and three times its frequency. That
// is enough to tell every day of the week from the others.
inline constexpr int64_t kValuesPerCalendarPart = 6;

// The parts that change from step to step, and that the training rows go through more than once.
std::vector<std::string> UsefulCalendarParts(double days_in_step, double days_of_training);
absl::Status CheckCalendarParts(const std::vector<std::string>& parts);
// Appends the values of parts that have been checked.
void AppendCalendar(const std::vector<std::string>& parts, const Moment& moment,
                    std::vector<float>& values);

}  // namespace scull
