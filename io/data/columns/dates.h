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

// With kUnsure, a date that the two orders would read differently, such as 01/02/2024, is not read.
enum class DateOrder : uint8_t { kUnsure, kDayFirst, kMonthFirst };

// "", "day_first" or "month_first".
std::string ToString(DateOrder order);
std::optional<DateOrder> ParseDateOrder(std::string_view name);

struct Date {
  double days = 0;            // Since 1970 began, in UTC. A time with no zone is taken as UTC.
  absl::CivilSecond written;  // The day and the time as the cell gives them, in its own zone.
};

// A year of two digits is from 1969 to 2068.
std::optional<Date> ParseDate(std::string_view cell, DateOrder order);

// Works out a column's order from the cells that are dates by only one of the two.
class DateOrderEvidence {
 public:
  // Returns whether the cell is a date by either order.
  bool Add(std::string_view cell);
  // The order that more cells need; kUnsure if there is no majority.
  DateOrder Order() const;
  // The first cell that the two orders read differently; empty if there is none.
  const std::string& unsure_cell() const { return unsure_cell_; }

 private:
  int64_t days_first_ = 0;
  int64_t months_first_ = 0;
  std::string unsure_cell_;
};

}  // namespace scull
