#include "scull/io/data/forecast/series.h"

#include <algorithm>
#include <set>
#include <unordered_map>

#include "absl/strings/str_join.h"
#include "scull/io/data/columns/spellings.h"
#include "scull/io/data/rows/summary_rows.h"

namespace scull {
namespace {

std::vector<std::string> Joined(std::vector<std::string> first,
                                const std::vector<std::string>& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

// Refuses the cells of a time that could not be read, unless they say that there is none.
absl::Status CheckTimeIsEmpty(const RowView& row, const TimeColumns& time) {
  const Cells cells = row.cells.first(time.names.size());
  for (const std::string_view cell : cells) {
    if (IsMissing(cell) || SaysNoValue(SpellingOf(cell)) || NamesSummary(cell)) return {};
  }
  const std::string written =
      absl::StrJoin(std::vector<std::string>(cells.begin(), cells.end()), " ");
  return InvalidArgument(row.Where(0), ": ", Quoted(written), " is not a ",
                         time.are_dates() ? "date" : "number", ", which data.time needs");
}

absl::Status RepeatedTime(const ColumnReader& reader, const Series& series, int64_t first,
                          int64_t second) {
  std::vector<std::string> places;
  int64_t index = 0;
  SCULL_RETURN_IF_ERROR(reader.ReadAll([&](const RowView& row) {
    if (index == first || index == second) places.push_back(row.Where());
    ++index;
    return absl::OkStatus();
  }));
  return InvalidArgument(absl::StrJoin(places, " and "), " have the same time in ", series.Name(),
                         "; keep one row for each time, or name the columns that tell the series "
                         "apart in data.forecast.series");
}

// One column's values as numbers, for each row that has a time.
struct KeyCandidate {
  std::string name;
  std::unordered_map<std::string, uint32_t> numbers;
  std::vector<uint32_t> of_row;
  bool is_dropped = false;
};

// How many series these two columns make, if that is plausible. They may be the same column.
std::optional<size_t> SeriesCount(const std::vector<double>& times, size_t different_times,
                                  const KeyCandidate& first, const KeyCandidate& second) {
  std::vector<std::pair<uint64_t, double>> rows;
  rows.reserve(times.size());
  for (size_t row = 0; row < times.size(); ++row)
    rows.emplace_back(uint64_t{first.of_row[row]} << 32U | second.of_row[row], times[row]);
  std::ranges::sort(rows);
  size_t series = 1, repeats = 0;
  for (size_t row = 1; row < rows.size(); ++row) {
    if (rows[row].first != rows[row - 1].first) ++series;
    if (rows[row] == rows[row - 1]) ++repeats;
  }
  // A measurement may tell the rows apart too, but its series would lack most of the times. A stray
  // repeat is let through here, so that ReadSeries can say where it is.
  const bool is_dense = 4 * rows.size() >= series * different_times;
  return is_dense && 100 * repeats <= rows.size() ? std::optional(series) : std::nullopt;
}

}  // namespace

std::string Series::Name() const {
  std::vector<std::string> quoted;
  std::ranges::transform(cells, std::back_inserter(quoted), Quoted);
  return Text("the series", cells.empty() ? "" : " ", absl::StrJoin(quoted, ", "));
}

absl::StatusOr<std::vector<Series>> ReadSeries(const RawData& data, const TimeColumns& time,
                                               const std::vector<std::string>& columns,
                                               std::vector<std::string>& notes) {
  SCULL_ASSIGN_OR_RETURN(const ColumnReader reader,
                         ColumnReader::Of(data, Joined(time.names, columns)));
  std::vector<Series> all;
  std::unordered_map<std::string, size_t> places;
  int64_t rows = 0, undated = 0;
  SCULL_RETURN_IF_ERROR(reader.ReadAll([&](const RowView& row) -> absl::Status {
    const int64_t index = rows++;
    const std::optional<Moment> moment = MomentOf(row, time);
    if (!moment) {
      ++undated;
      return CheckTimeIsEmpty(row, time);
    }
    const Cells cells = row.cells.subspan(time.names.size());
    std::string key;
    for (const std::string_view cell : cells) key += SpellingOf(cell) + '\0';
    const auto [place, is_new] = places.try_emplace(key, all.size());
    if (is_new) all.push_back({key, {cells.begin(), cells.end()}});
    all[place->second].rows.push_back({*moment, index});
    return {};
  }));
  if (all.empty()) return InvalidArgument("no row has a time in ", Describe(time));
  if (undated > 0)
    notes.push_back(Text("only the rows that have a time, and not the other ", undated));
  const auto time_of = [](const SeriesRow& row) { return row.moment.value; };
  for (Series& series : all) {
    std::ranges::stable_sort(series.rows, {}, time_of);
    const auto repeat = std::ranges::adjacent_find(series.rows, {}, time_of);
    if (repeat != series.rows.end())
      return RepeatedTime(reader, series, repeat[0].row, repeat[1].row);
  }
  return all;
}

absl::Status NumberSteps(const TimeStep& step, Series& series) {
  series.rows[0].step = 0;
  for (size_t i = 1; i < series.rows.size(); ++i) {
    const SeriesRow& before = series.rows[i - 1];
    SeriesRow& row = series.rows[i];
    const int64_t steps = StepsBetween(before.moment, row.moment, step).value_or(0);
    if (steps <= 0) {
      return InvalidArgument(series.Name(), " goes from ", ToText(before.moment, step), " to ",
                             ToText(row.moment, step),
                             ", but a forecast needs even steps, here of ", Describe(step),
                             "; resample the rows");
    }
    row.step = before.step + steps;
  }
  return {};
}

absl::StatusOr<std::vector<std::string>> FindSeriesColumns(
    const RawData& data, const TimeColumns& time, const std::vector<std::string>& candidates) {
  // The columns that name a series stand near the front, and each of those tried takes memory.
  constexpr size_t kMostCandidates = 12;
  std::vector<std::string> names = candidates;
  names.resize(std::min(names.size(), kMostCandidates));
  std::vector<KeyCandidate> columns;
  for (const std::string& name : names) columns.push_back({name});
  std::vector<double> times;
  SCULL_ASSIGN_OR_RETURN(const ColumnReader reader,
                         ColumnReader::Of(data, Joined(time.names, names)));
  SCULL_RETURN_IF_ERROR(reader.ReadAll([&](const RowView& row) {
    const std::optional<Moment> moment = MomentOf(row, time);
    if (!moment) return absl::OkStatus();
    times.push_back(moment->value);
    for (size_t i = 0; i < columns.size(); ++i) {
      KeyCandidate& column = columns[i];
      if (column.is_dropped) continue;
      const auto next = static_cast<uint32_t>(column.numbers.size());
      const std::string spelling = SpellingOf(row.cells[time.names.size() + i]);
      column.of_row.push_back(column.numbers.try_emplace(spelling, next).first->second);
      if (3 * std::ssize(column.numbers) > data.row_count()) column = {.is_dropped = true};
    }
    return absl::OkStatus();
  }));
  const size_t different_times = std::set<double>(times.begin(), times.end()).size();
  std::vector<std::string> best;
  if (10 * different_times >= 9 * times.size()) return best;
  std::erase_if(columns, [](const KeyCandidate& column) { return column.numbers.size() < 2; });

  size_t fewest_series = times.size();
  const auto consider = [&](const KeyCandidate& first, const KeyCandidate& second) {
    const std::optional<size_t> series = SeriesCount(times, different_times, first, second);
    if (!series || *series >= fewest_series) return;
    fewest_series = *series;
    best = {first.name};
    if (&second != &first) best.push_back(second.name);
  };
  for (const KeyCandidate& column : columns) consider(column, column);
  if (!best.empty()) return best;
  for (size_t i = 0; i < columns.size(); ++i) {
    for (size_t j = i + 1; j < columns.size(); ++j) consider(columns[i], columns[j]);
  }
  return best;
}

}  // namespace scull
