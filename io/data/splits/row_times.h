// Finds the columns of a table that tell the time, and reads each row's time from them.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "absl/time/civil_time.h"
#include "scull/io/data/fit_options.h"
#include "scull/io/data/rows/column_reader.h"
#include "scull/io/data/splits/split.h"

namespace scull {

struct Moment {
  // For a date, the day and the time in its own zone.
  absl::CivilSecond Written() const;

  // For a date, the seconds since 1970 began in UTC. Otherwise the number itself.
  double value = 0;
  int32_t zone_seconds = 0;  // How far a date's zone is ahead of UTC.
};

// The moment of a day and a time in that zone.
Moment MomentAt(absl::CivilSecond written, int32_t zone_seconds = 0);

// The row's first cells are those of `time.names`. No value if one is empty or cannot be read.
std::optional<Moment> MomentOf(const RowView& row, const TimeColumns& time);

// Works out whether the columns hold dates or numbers. It is an error if they hold neither.
absl::StatusOr<TimeColumns> TimeColumnsNamed(const RawData& data,
                                             const std::vector<std::string>& names,
                                             const FitOptions& options);

// The first few sets of columns that look like the date of a row, in their order. A date takes
// along a column named "hour", and "year" goes with "month" and "day", or "week", or "quarter".
// Labels and dates of birth are never among them.
absl::StatusOr<std::vector<std::vector<std::string>>> FindDateColumns(const RawData& data,
                                                                      const FitOptions& options);

// Whether a cell of this column has a time of day, such as 14:30.
absl::StatusOr<bool> HasClockTimes(const RawData& data, const std::string& column);

// Such as "'date'", or "the order of the rows".
std::string Describe(const TimeColumns& time);

}  // namespace scull
