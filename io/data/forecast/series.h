// Sorts the rows of a table into series, each in the order of time.
#pragma once

#include <string>
#include <vector>

#include "scull/io/data/forecast/time_step.h"

namespace scull {

struct SeriesRow {
  Moment moment;
  int64_t row = 0;   // Its place among the rows that were read.
  int64_t step = 0;  // Since the series' first row. NumberSteps sets it.
};

struct Series {
  // Such as "the series 'North', '12'", or "the series" if there is only one.
  std::string Name() const;

  std::string key;                 // Equal for the same series in any data.
  std::vector<std::string> cells;  // Its value in each series column.
  std::vector<SeriesRow> rows;     // Never empty.
};

// The series come in the order of their first rows. A row with no time is left out, and counted in
// a note. A time that cannot be read, or that a series has twice, is an error.
absl::StatusOr<std::vector<Series>> ReadSeries(const RawData& data, const TimeColumns& time,
                                               const std::vector<std::string>& columns,
                                               std::vector<std::string>& notes);

// It is an error if two rows are not a whole number of steps apart.
absl::Status NumberSteps(const TimeStep& step, Series& series);

// The one or two of `candidates` that tell apart the rows of one time. None if times hardly repeat,
// or if no such columns do.
absl::StatusOr<std::vector<std::string>> FindSeriesColumns(
    const RawData& data, const TimeColumns& time, const std::vector<std::string>& candidates);

}  // namespace scull
