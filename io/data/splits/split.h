// A RowSplit says which rows of a table are held out for validation. It is part of the fitted
// Preprocessing, so a resumed run and a later evaluation hold out the same rows.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace scull {

enum class SplitBy : uint8_t {
  kRandom,
  kTime,   // The latest rows are held out.
  kGroup,  // Whole groups are held out.
};

// "random", "time" or "group".
std::string ToString(SplitBy by);
std::optional<SplitBy> ParseSplitBy(const std::string& name);

// The columns that say when a row is.
struct TimeColumns {
  // One column of dates or numbers; or a date, an hour and perhaps a minute; or a year, a month and
  // perhaps a day, an hour and a minute. With none, a row's time is its place in the data.
  std::vector<std::string> names;
  // Whether the first column holds dates, and then their order, as in ColumnOptions.
  bool starts_with_date = false;
  std::string date_order;

  // Whether the times are on the calendar, and not mere numbers.
  bool are_dates() const { return starts_with_date || names.size() > 1; }
};

struct RowSplit {
  SplitBy by = SplitBy::kRandom;
  TimeColumns time;
  // The column whose values name the groups, or empty. A split by time keeps them whole too.
  std::string group;
};

}  // namespace scull
