// Reads dates and times in the spellings that people and programs write, such as 2024-01-31,
// 31/01/2024, 1/31/24, 31.01.2024, 31-Jan-24, January 31, 2024, 2024-01 and 20240131. A time may
// follow, with AM or PM and a zone. Month names are English, and nothing depends on the locale.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "absl/time/civil_time.h"

namespace scull {

inline constexpr double kSecondsInDay = 86'400;

// With kUnsure, a date that the two orders would read differently, such as 01/02/2024, is not read.
// Only kYearFirst takes the first number of 24/01/31 for the year.
enum class DateOrder : uint8_t { kUnsure, kDayFirst, kMonthFirst, kYearFirst };

// "", "day_first", "month_first" or "year_first".
std::string ToString(DateOrder order);
std::optional<DateOrder> ParseDateOrder(std::string_view name);

struct Date {
  double days = 0;            // Since 1970 began, in UTC. A time with no zone is taken as UTC.
  absl::CivilSecond written;  // The day and the time as the cell gives them, in its own zone.
};

// A year of two digits is from 1969 to 2068.
std::optional<Date> ParseDate(std::string_view cell, DateOrder order);

// The hours since midnight of a cell such as 13:45, 13:45:10 or 1:45 PM.
std::optional<double> ParseTimeOfDay(std::string_view cell);
// Whether the cell names two years in a row, as 2012-13 and 2012/13 do.
bool IsSeason(std::string_view cell);

// Works out a column's order from its cells, which are added in the order of their rows.
class DateOrderEvidence {
 public:
  // Returns whether the cell is a date by any order.
  bool Add(std::string_view cell);
  // The order by which more cells are dates, or else by which the rows take even steps, or else by
  // which the years lie much closer together than the days. kUnsure if none stands out.
  DateOrder Order() const;
  // The first cell that two orders read differently; empty if there is none.
  const std::string& unsure_cell() const { return unsure_cell_; }

 private:
  // From one date to the next: whole months, or else seconds.
  struct Step {
    bool operator==(const Step&) const = default;

    int64_t months = 0, seconds = 0;
  };
  // The column as one order reads it.
  struct Reading {
    void Add(const std::optional<Date>& date);
    // Whether most steps are like the one before, and more are than in `other`.
    bool IsEvenerThan(const Reading& other) const;

    int64_t dates = 0, steps = 0, uneven_steps = 0;
    absl::CivilSecond latest;
    Step latest_step;
  };
  // Of numbers that have two digits.
  struct Range {
    void Add(int value);
    int span() const { return greatest - least + 1; }  // Negative if none was added.
    bool AreYearsBeside(const Range& days) const;

    int least = 100, greatest = 0;
  };

  DateOrder OrderOfDayAndMonth() const;
  // No value if the cells do not show it. `year_last` is the better of the other two readings.
  std::optional<bool> StartsWithYear(const Reading& year_last) const;

  Reading day_first_, month_first_, year_first_;
  Range first_numbers_, last_numbers_;  // Of the cells whose year may stand at either end.
  std::string unsure_cell_;
};

}  // namespace scull
