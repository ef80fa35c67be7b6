#include "scull/io/data/splits/row_times.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <set>

#include "absl/strings/ascii.h"
#include "absl/strings/str_format.h"
#include "scull/io/data/columns/column_names.h"
#include "scull/io/data/columns/dates.h"
#include "scull/io/data/columns/spellings.h"

namespace scull {
namespace {

constexpr absl::CivilSecond kEpoch(1970);
constexpr double kLastYear = 9999;
// The parts of a time are the year, the month, the day, the hour and the minute.
constexpr size_t kPartCount = 5, kMonthPart = 1, kHourPart = 3;

// Trying a column reads the whole table, so a wide one must not have all of its dates tried.
constexpr size_t kMostTriedDates = 4;

bool IsEmptyCell(std::string_view cell) { return IsMissing(cell) || SaysNoValue(SpellingOf(cell)); }

// Turns a quarter, such as 2024Q2, 2024-Q2 or Q2 2024, into its first day. Other cells stay.
std::string DateText(std::string_view cell) {
  constexpr size_t kQuarterLength = 6;
  std::string text(Narrowed(cell));
  if (text.find_first_of("Qq") == std::string::npos) return text;
  std::string bare = absl::AsciiStrToLower(text);
  std::erase_if(bare, [](char letter) { return letter == ' ' || letter == '-' || letter == '/'; });
  if (bare.size() != kQuarterLength) return text;
  if (bare[0] == 'q') bare = bare.substr(2) + bare.substr(0, 2);
  if (bare[4] != 'q' || bare[5] < '1' || bare[5] > '4') return text;
  return absl::StrFormat("%s-%02d-01", bare.substr(0, 4), 3 * (bare[5] - '1') + 1);
}

std::optional<Moment> DateIn(std::string_view cell, const TimeColumns& time) {
  const DateOrder order = ParseDateOrder(time.date_order).value_or(DateOrder::kUnsure);
  const std::optional<Date> date = ParseDate(DateText(cell), order);
  if (!date) return std::nullopt;
  // Whole milliseconds undo the rounding of the days.
  const double seconds = std::round(date->days * kSecondsInDay * 1000) / 1000;
  const auto written = static_cast<double>(date->written - kEpoch);
  return Moment{seconds, static_cast<int32_t>(written - std::floor(seconds))};
}

bool NamesQuarter(const std::string& column) { return NameHasWord(column, {"quarter", "qtr"}); }
bool NamesWeek(const std::string& column) {
  return NameHasWord(column, {"week", "weeknumber", "weekofyear"}) && !NameHasWord(column, {"day"});
}

std::optional<int> WholeNumberIn(const RowView& row, size_t cell, double greatest) {
  const std::optional<double> number = ParseNumber(row.cells[cell], row.Mark(cell));
  if (!number || *number != std::floor(*number) || *number < 0 || *number > greatest)
    return std::nullopt;
  return static_cast<int>(*number);
}

// The number of a month that is written as "Jan" or "January".
std::optional<int> MonthNamed(std::string_view cell) {
  const std::optional<Date> date =
      ParseDate(Text("1 ", Trimmed(cell), " 2000"), DateOrder::kUnsure);
  return date ? std::optional(date->written.month()) : std::nullopt;
}

// From a year, and a quarter that is written as 2 or Q2.
std::optional<Moment> StartOfQuarter(const RowView& row) {
  const std::optional<int> year = WholeNumberIn(row, 0, kLastYear);
  const std::optional<int> quarter = WholeNumberIn(row, 1, 4);
  if (!year) return std::nullopt;
  return DateIn(quarter ? Text(*year, "Q", *quarter) : Text(*year, " ", row.cells[1]), {});
}

// From a year and a week. As in ISO 8601, week 1 starts on a Monday and has the 4th of January.
std::optional<Moment> StartOfWeek(const RowView& row) {
  const std::optional<int> year = WholeNumberIn(row, 0, kLastYear);
  const std::optional<int> week = WholeNumberIn(row, 1, 53);
  if (!year || !week) return std::nullopt;
  const absl::CivilDay first =
      absl::PrevWeekday(absl::CivilDay(*year, 1, 5), absl::Weekday::monday);
  return MomentAt(first + int64_t{7} * (*week - 1));
}

std::optional<Moment> MomentOfParts(const RowView& row, const TimeColumns& time) {
  constexpr std::array<double, kPartCount> kGreatest = {kLastYear, 12, 31, 24, 59};
  std::array<int, kPartCount> parts = {1970, 1, 1, 0, 0};
  const size_t first_cell = time.starts_with_date ? 1 : 0;
  size_t part = time.starts_with_date ? kHourPart : 0;
  for (size_t cell = first_cell; cell < time.names.size(); ++cell, ++part) {
    if (part == kPartCount) return std::nullopt;
    std::optional<int> number = WholeNumberIn(row, cell, kGreatest[part]);
    if (!number && part == kMonthPart) number = MonthNamed(row.cells[cell]);
    if (!number) return std::nullopt;
    parts[part] = *number;
  }
  const auto [year, month, day, hour, minute] = parts;
  const absl::CivilDay civil(year, month, day);
  if (civil.month() != month || civil.day() != day) return std::nullopt;
  std::optional<Moment> moment =
      time.starts_with_date ? DateIn(row.cells[0], time) : MomentAt(civil);
  if (moment) moment->value += 3600.0 * hour + 60.0 * minute;
  return moment;
}

ColumnOptions OptionsOf(const std::string& column, const RawData& data, const FitOptions& options) {
  for (const auto& [given, settings] : options.columns) {
    if (ColumnNamed(data, given).value_or("") == column) return settings;
  }
  return {};
}

// The columns in whose first rows most cells are dates, and not numbers.
absl::StatusOr<std::set<std::string>> ColumnsWithDates(const RawData& data) {
  constexpr int64_t kSampleRows = 200;
  const std::vector<std::string>& columns = data.columns();
  std::vector<int64_t> lead(columns.size());  // Of the dates over the other cells.
  int64_t rows = 0;
  // The files of a table may differ in the columns that a job does not use.
  const absl::StatusOr<ColumnReader> reader = ColumnReader::Of(data, columns);
  if (!reader.ok()) return std::set<std::string>();
  const absl::Status read = reader->ReadAll([&](const RowView& row) {
    for (size_t i = 0; i < columns.size(); ++i) {
      const std::string_view cell = row.cells[i];
      if (IsMissing(cell)) continue;
      const bool is_date =
          !ParseNumber(cell, DecimalMark::kPoint) && DateOrderEvidence().Add(DateText(cell));
      lead[i] += is_date ? 1 : -1;
    }
    return ++rows < kSampleRows ? absl::OkStatus() : absl::CancelledError();
  });
  if (!absl::IsCancelled(read)) SCULL_RETURN_IF_ERROR(read);
  std::set<std::string> names;
  for (size_t i = 0; i < columns.size(); ++i) {
    if (lead[i] > 0) names.insert(columns[i]);
  }
  return names;
}

// The columns for the parts of a time from `first` on, up to the first part that has none.
std::vector<std::string> PartColumns(const std::vector<std::string>& columns, size_t first) {
  const std::array<std::vector<std::string>, kPartCount> spellings = {
      {{"year"}, {"month"}, {"day"}, {"hour", "hr"}, {"minute"}}};
  std::vector<std::string> found;
  for (size_t part = first; part < kPartCount; ++part) {
    const auto column = std::ranges::find_if(columns, [&](const std::string& name) {
      return std::ranges::count(spellings[part], FoldedName(name)) > 0;
    });
    if (column == columns.end()) break;
    found.push_back(*column);
  }
  return found;
}

// A year with its month and further parts, or else with its week or its quarter. It may be empty.
std::vector<std::string> YearAndParts(const std::vector<std::string>& columns) {
  std::vector<std::string> parts = PartColumns(columns, 0);
  if (parts.size() != 1) return parts;
  for (const char* name : {"week", "weeknumber", "weekofyear", "quarter", "qtr"}) {
    const auto column = std::ranges::find(columns, name, FoldedName);
    if (column != columns.end()) return {parts[0], *column};
  }
  return {};
}

}  // namespace

absl::StatusOr<bool> HasClockTimes(const RawData& data, const std::string& column) {
  SCULL_ASSIGN_OR_RETURN(const ColumnReader reader, ColumnReader::Of(data, {column}));
  bool has_colon = false;
  SCULL_RETURN_IF_ERROR(reader.ReadAll([&](const RowView& row) {
    has_colon |= row.cells[0].find(':') != std::string_view::npos;
    return absl::OkStatus();
  }));
  return has_colon;
}

absl::CivilSecond Moment::Written() const {
  return kEpoch + static_cast<int64_t>(std::floor(value)) + zone_seconds;
}

Moment MomentAt(absl::CivilSecond written, int32_t zone_seconds) {
  return {static_cast<double>(written - kEpoch - zone_seconds), zone_seconds};
}

std::optional<Moment> MomentOf(const RowView& row, const TimeColumns& time) {
  if (time.names.empty()) return Moment{static_cast<double>(row.index)};
  if (time.names.size() == 2) {
    if (time.starts_with_date && row.cells[1].find(':') != std::string_view::npos)
      return DateIn(Text(Trimmed(row.cells[0]), " ", Trimmed(row.cells[1])), time);
    if (!time.starts_with_date && NamesQuarter(time.names[1])) return StartOfQuarter(row);
    if (!time.starts_with_date && NamesWeek(time.names[1])) return StartOfWeek(row);
  }
  if (time.names.size() > 1) return MomentOfParts(row, time);
  if (time.starts_with_date) return DateIn(row.cells[0], time);
  const std::optional<double> number = ParseNumber(row.cells[0], row.Mark(0));
  return number ? std::optional(Moment{*number}) : std::nullopt;
}

absl::StatusOr<TimeColumns> TimeColumnsNamed(const RawData& data,
                                             const std::vector<std::string>& names,
                                             const FitOptions& options) {
  TimeColumns time;
  for (const std::string& given : names) {
    SCULL_ASSIGN_OR_RETURN(time.names.emplace_back(), ColumnNamed(data, given));
  }
  if (names.empty()) return time;
  const std::string& first = time.names[0];
  DateOrderEvidence evidence;
  int64_t filled = 0, dates = 0, numbers = 0;
  SCULL_ASSIGN_OR_RETURN(const ColumnReader reader, ColumnReader::Of(data, {first}));
  SCULL_RETURN_IF_ERROR(reader.ReadAll([&](const RowView& row) {
    if (IsEmptyCell(row.cells[0])) return absl::OkStatus();
    ++filled;
    if (evidence.Add(DateText(row.cells[0]))) ++dates;
    if (ParseNumber(row.cells[0], row.Mark(0))) ++numbers;
    return absl::OkStatus();
  }));
  if (2 * std::max(dates, numbers) <= filled) {
    return InvalidArgument("the time column ", Quoted(first),
                           " holds neither dates nor numbers; name another in data.time");
  }
  // A cell such as 20240131 is both.
  const ColumnOptions given = OptionsOf(first, data, options);
  time.starts_with_date = dates >= numbers;
  if (names.size() > (time.starts_with_date ? 1 + kPartCount - kHourPart : kPartCount)) {
    return InvalidArgument(
        "data.time lists too many columns; it takes a date, an hour and a minute, or a year, a "
        "month, a day, an hour and a minute");
  }
  if (!time.starts_with_date) return time;
  time.date_order = given.date_order.empty() ? ToString(evidence.Order()) : given.date_order;
  if (!time.date_order.empty() || evidence.unsure_cell().empty()) return time;
  return InvalidArgument("no date in the column ", Quoted(first), " shows whether ",
                         Quoted(evidence.unsure_cell()),
                         " starts with the day, the month or the year; set data.columns.", first,
                         ".order to day_first, month_first or year_first");
}

absl::StatusOr<std::vector<std::vector<std::string>>> FindDateColumns(const RawData& data,
                                                                      const FitOptions& options) {
  std::vector<std::vector<std::string>> found;
  if (data.is_image_files()) return found;
  SCULL_ASSIGN_OR_RETURN(std::set<std::string> dates, ColumnsWithDates(data));
  for (const auto& [given, settings] : options.columns) {
    if (settings.type == ColumnType::kDate) dates.insert(ColumnNamed(data, given).value_or(given));
  }
  std::vector<std::string> columns = data.columns();
  for (const std::string& label : options.labels)
    std::erase(columns, ColumnNamed(data, label).value_or(label));
  const std::vector<std::string> clock = PartColumns(columns, kHourPart);
  for (const std::string& column : columns) {
    if (found.size() == kMostTriedDates) break;
    if (!dates.contains(column) ||
        NameHasWord(column, {"birth", "birthday", "birthdate", "dateofbirth", "born", "dob"}))
      continue;
    std::vector<std::string>& names = found.emplace_back(1, column);
    if (clock.empty()) continue;
    SCULL_ASSIGN_OR_RETURN(const bool has_clock, HasClockTimes(data, column));
    if (!has_clock) names.insert(names.end(), clock.begin(), clock.end());
  }
  if (std::vector<std::string> parts = YearAndParts(columns); !parts.empty())
    found.push_back(std::move(parts));
  return found;
}

std::string Describe(const TimeColumns& time) {
  std::vector<std::string> names;
  std::ranges::transform(time.names, std::back_inserter(names), Quoted);
  return names.empty() ? "the order of the rows" : NameList(names);
}

}  // namespace scull
