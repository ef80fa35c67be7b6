#include "scull/io/data/forecast/fit_forecast.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <set>

#include "scull/io/data/columns/spellings.h"
#include "scull/io/data/forecast/calendar.h"
#include "scull/io/data/forecast/encoded_rows.h"
#include "scull/io/data/forecast/series.h"
#include "scull/io/data/forecast/window_dataset.h"
#include "scull/io/data/splits/row_keys.h"

namespace scull {
namespace {

using Names = std::vector<std::string>;

absl::StatusOr<Names> ColumnsNamed(const RawData& data, const Names& given) {
  Names names;
  for (const std::string& name : given) {
    SCULL_ASSIGN_OR_RETURN(names.emplace_back(), ColumnNamed(data, name));
  }
  return names;
}

absl::Status CheckForecastOptions(const FitOptions& options) {
  if (options.labels.size() != 1)
    return InvalidArgument("a forecast needs one column in data.label, the one to forecast");
  if (options.forecast->horizon < 1)
    return InvalidArgument("data.forecast needs 'horizon', the number of steps to predict");
  if (!options.group.empty())
    return InvalidArgument(
        "a forecast takes no data.group; name its series in data.forecast.series");
  if (options.split.value_or(SplitBy::kTime) != SplitBy::kTime)
    return InvalidArgument("a forecast is validated on the latest period, so data.split is 'time'");
  if (!options.keep.empty())
    return InvalidArgument("a forecast has no rows to copy data.keep from; use data.ignore");
  return {};
}

// The first date, or else a number with a name such as "t", or else the order of the rows.
absl::StatusOr<TimeColumns> InferTime(const RawData& data, const FitOptions& options) {
  SCULL_ASSIGN_OR_RETURN(const auto dates, FindDateColumns(data, options));
  if (!dates.empty()) return TimeColumnsNamed(data, dates[0], options);
  const std::string label = ColumnNamed(data, options.labels[0]).value_or("");
  for (const char* name :
       {"date", "datetime", "timestamp", "time", "t", "ds", "step", "period", "time_idx",
        "time_step", "cycle", "year", "quarter", "month", "week", "day", "hour"}) {
    const absl::StatusOr<std::string> column = ColumnNamed(data, name);
    if (column.ok() && *column != label) return TimeColumnsNamed(data, {*column}, options);
  }
  return TimeColumns();
}

absl::StatusOr<Names> InferSeries(const RawData& data, const TimeColumns& time,
                                  const FitOptions& options) {
  if (time.names.empty()) return Names();
  Names candidates = data.columns();
  for (const Names* others : {&time.names, &options.labels, &options.forecast->known}) {
    for (const std::string& name : *others)
      std::erase(candidates, ColumnNamed(data, name).value_or(name));
  }
  return FindSeriesColumns(data, time, candidates);
}

bool NamesPartOfTime(const std::string& column) {
  const std::set<std::string> names = {"year", "quarter", "month", "week", "weekday", "dayofweek",
                                       "day",  "time",    "hour",  "hr",   "minute"};
  return names.contains(FoldedName(column));
}

// Whether the name is one such as "shop", "Sensor ID" or "store_name".
bool NamesSeries(const std::string& column) {
  const std::string name = FoldedName(column);
  for (const char* thing :
       {"series", "unique",  "shop",   "store",   "site",    "station", "sensor",
        "device", "machine", "meter",  "product", "item",    "sku",     "ticker",
        "symbol", "country", "region", "city",    "patient", "customer"}) {
    if (name == thing || name == Text(thing, "id") || name == Text(thing, "name")) return true;
  }
  return false;
}

// Series that share no times look like one, and its windows would mix them. Only the name of a
// column can then give them away, which is too little to act on without asking.
absl::Status CheckIsOneSeries(const RawData& data, const FitOptions& options) {
  Names columns = data.columns();
  for (const Names* others : {&options.labels, &options.ignore, &options.forecast->known}) {
    for (const std::string& name : *others)
      std::erase(columns, ColumnNamed(data, name).value_or(name));
  }
  for (const std::string& column : columns) {
    if (!NamesSeries(column)) continue;
    SCULL_ASSIGN_OR_RETURN(RowKeys keys, ReadGroups(data, column));
    std::erase(keys.names, "");
    // A column with a new value in most rows is an id or a measurement.
    if (keys.names.size() < 2 || 10 * std::ssize(keys.names) > data.row_count()) continue;
    return InvalidArgument(Quoted(column), " may name ", keys.names.size(),
                           " series; list the columns that name them in data.forecast.series, or "
                           "set that to [] if the rows are one series");
  }
  return {};
}

// What tells apart the rows of one time may be the rest of their time, and no series. A time of day
// then joins its date, and for any other such column the user must say what it is.
absl::StatusOr<Names> InferSeriesAndClock(const RawData& data, const FitOptions& options,
                                          TimeColumns& time) {
  SCULL_ASSIGN_OR_RETURN(Names series, InferSeries(data, time, options));
  if (time.starts_with_date && time.names.size() == 1 && !options.time) {
    for (const std::string& column : Names(series)) {
      if (!NameHasWord(column, {"time", "hour"})) continue;
      SCULL_ASSIGN_OR_RETURN(const bool is_clock, HasClockTimes(data, column));
      if (!is_clock) continue;
      time.names.push_back(column);
      SCULL_ASSIGN_OR_RETURN(series, InferSeries(data, time, options));
      break;
    }
  }
  if (series.empty()) SCULL_RETURN_IF_ERROR(CheckIsOneSeries(data, options));
  const auto part = std::ranges::find_if(series, NamesPartOfTime);
  if (part == series.end()) return series;
  return InvalidArgument(Quoted(*part), " tells apart the rows of one ", Describe(time),
                         ", and may be a part of their time; give the whole time in data.time, or "
                         "list it in data.forecast.series");
}

absl::StatusOr<TimeStep> FitStep(const RawData& rows, FittedData& data) {
  // With fewer rows than one for this many steps, the step is surely not what the user means.
  constexpr int64_t kMostStepsPerRow = 5;
  const TimeColumns& time = data.preprocessing.split.time;
  Names unwanted_notes;
  SCULL_ASSIGN_OR_RETURN(
      std::vector<Series> all,
      ReadSeries(rows, time, data.preprocessing.forecast->series, unwanted_notes));
  std::vector<std::vector<Moment>> moments;
  for (const Series& series : all)
    std::ranges::transform(series.rows, std::back_inserter(moments.emplace_back()),
                           &SeriesRow::moment);
  const std::optional<TimeStep> step =
      time.names.empty() ? TimeStep() : InferStep(moments, time.are_dates());
  if (!step) return InvalidArgument("no series has two rows; check data.forecast.series");
  int64_t steps = 0, filled = 0;
  for (Series& series : all) {
    SCULL_RETURN_IF_ERROR(NumberSteps(*step, series));
    steps += series.rows.back().step + 1;
    filled += std::ssize(series.rows);
  }
  if (steps > kMostStepsPerRow * filled) {
    return InvalidArgument("by ", Describe(time), ", only ", filled, " of ", steps, " steps of ",
                           Describe(*step),
                           " have a value; add the missing rows, or set data.time: [] to take the "
                           "rows of one series as they come");
  }
  const Names& columns = data.preprocessing.forecast->series;
  data.notes.push_back(Text(all.size(), " series", columns.empty() ? "" : " by ", NameList(columns),
                            ", in steps of ", Describe(*step), " by ", Describe(time)));
  if (steps > filled) {
    data.notes.push_back(
        Text("the ", steps - filled, " steps that have no value as unknown, and not as zero"));
  }
  return *step;
}

void MoveKnownColumns(const Names& known, Preprocessing& preprocessing) {
  for (Column& column : std::exchange(preprocessing.features, {})) {
    const bool is_known = std::ranges::count(known, column.name) > 0;
    if (is_known) column.field = kKnownPrefix + column.field;
    (is_known ? preprocessing.forecast->known : preprocessing.features)
        .push_back(std::move(column));
  }
}

// The season and the window. `length` is the number of steps in a usual training series.
void FitWindow(const ForecastOptions& options, int64_t length, Forecast& forecast) {
  constexpr int64_t kShortestUsualWindow = 28, kLongestUsualWindow = 1000;
  const int64_t natural = NaturalSeason(forecast.step);
  const bool sees_season =
      2 * natural <= length && natural <= options.window.value_or(kLongestUsualWindow);
  forecast.season = options.season.value_or(sees_season ? natural : 1);
  const int64_t season = std::max<int64_t>(forecast.season, 1);
  const int64_t wanted = std::max({kShortestUsualWindow, 2 * forecast.horizon, 2 * season});
  // Most of a series must be left to learn from.
  const int64_t affordable = std::min({wanted, length / 3, kLongestUsualWindow});
  forecast.window = options.window.value_or(std::max(affordable / season * season, season));
}

// The mean change from row to row, in the series that changes least but does change.
double LeastScale(const std::vector<Series>& all, const EncodedRows::Values& labels) {
  double least = std::numeric_limits<double>::infinity();
  for (const Series& series : all) {
    double sum = 0;
    for (size_t i = 1; i < series.rows.size(); ++i) {
      sum += std::abs(static_cast<double>(labels.At(series.rows[i].row, 0)) -
                      labels.At(series.rows[i - 1].row, 0));
    }
    if (sum > 0) least = std::min(least, sum / static_cast<double>(series.rows.size() - 1));
  }
  constexpr double kLeastDivisor = 1e-30;
  return std::isfinite(least) ? std::max(least, kLeastDivisor) : 1;
}

bool ChangesWithinSeries(const std::vector<Series>& all, const EncodedRows::Values& numbers,
                         size_t place) {
  for (const Series& series : all) {
    std::optional<float> first;
    for (const SeriesRow& row : series.rows) {
      const float value = numbers.At(row.row, place);
      if (std::isnan(value)) continue;
      if (first.value_or(value) != value) return true;
      first = value;
    }
  }
  return false;
}

Names ChangingNumbers(const std::vector<Series>& all, const EncodedRows& rows,
                      const std::vector<Column>& features) {
  const std::vector<const Column*> numbers = PastColumns({.past = NamesOf(features)}, features);
  const std::vector<size_t> places = PlacesAmongNumbers(numbers, features);
  Names names;
  for (size_t i = 0; i < numbers.size(); ++i) {
    if (ChangesWithinSeries(all, rows.by_field().at(kNumbersField), places[i]))
      names.push_back(numbers[i]->name);
  }
  return names;
}

void NoteUses(const Preprocessing& preprocessing, Names& notes) {
  const Forecast& forecast = *preprocessing.forecast;
  notes.push_back(Text("a forecast of ", forecast.horizon, " steps from a window of ",
                       forecast.window, ", with ",
                       forecast.season > 1 ? Text("a season of ", forecast.season) : "no season"));
  const std::set<std::string> past(forecast.past.begin(), forecast.past.end());
  Names latest = NamesOf(preprocessing.features);
  std::erase_if(latest, [&](const std::string& name) { return past.contains(name); });
  const auto note = [&](const Names& names, const char* use, const char* advice) {
    if (!names.empty()) notes.push_back(Text(use, NameList(names, 20), advice));
  };
  note(forecast.past, "as past values over the window: ",
       " (list any that are known in advance in data.forecast.known)");
  note(latest, "as static, from the window's last row: ", "");
  note(NamesOf(forecast.known), "as known in advance: ", "");
  note(forecast.calendar, "the calendar of the forecast time: ", "");
}

}  // namespace

absl::Status StartForecast(const FitOptions& options, FittedData& data) {
  SCULL_RETURN_IF_ERROR(CheckForecastOptions(options));
  const RawData& rows = data.train;
  const ForecastOptions& given = *options.forecast;
  SCULL_ASSIGN_OR_RETURN(TimeColumns time, options.time
                                               ? TimeColumnsNamed(rows, *options.time, options)
                                               : InferTime(rows, options));
  SCULL_ASSIGN_OR_RETURN(const Names series, given.series
                                                 ? ColumnsNamed(rows, *given.series)
                                                 : InferSeriesAndClock(rows, options, time));
  if (time.names.empty() && !series.empty())
    return InvalidArgument("several series need data.time, a column of dates or numbers");
  data.preprocessing.split = {.by = SplitBy::kTime, .time = time};
  data.preprocessing.forecast = Forecast{.horizon = given.horizon, .series = series};
  return {};
}

absl::Status FinishForecast(const RawData& all_rows, const ForecastOptions& options,
                            FittedData& data) {
  Preprocessing& preprocessing = data.preprocessing;
  Forecast& forecast = *preprocessing.forecast;
  SCULL_ASSIGN_OR_RETURN(const Names known, ColumnsNamed(all_rows, options.known));
  MoveKnownColumns(known, preprocessing);
  if (forecast.known.size() != std::set(known.begin(), known.end()).size()) {
    return InvalidArgument(
        "data.forecast.known may not list the label, the time, or a column that is left out");
  }
  SCULL_ASSIGN_OR_RETURN(forecast.step, FitStep(all_rows, data));

  Names unwanted_notes;
  SCULL_ASSIGN_OR_RETURN(std::vector<Series> all, ReadSeries(data.train, preprocessing.split.time,
                                                             forecast.series, unwanted_notes));
  Ints lengths;
  for (Series& series : all) {
    SCULL_RETURN_IF_ERROR(NumberSteps(forecast.step, series));
    lengths.push_back(series.rows.back().step + 1);
  }
  std::ranges::sort(lengths);
  FitWindow(options, lengths[lengths.size() / 2], forecast);
  if (forecast.season > forecast.window) {
    return InvalidArgument("data.forecast.window is ", forecast.window,
                           ", but it must cover the season of ", forecast.season);
  }
  const double days = DaysIn(forecast.step);
  forecast.calendar = options.calendar.value_or(
      UsefulCalendarParts(days, days * static_cast<double>(lengths.back())));
  SCULL_RETURN_IF_ERROR(CheckForecast(preprocessing));

  SCULL_ASSIGN_OR_RETURN(const Encoder encoder, Encoder::Create(PreprocessingOfRows(preprocessing),
                                                                1, {.most_kept_bytes = 0}));
  SCULL_ASSIGN_OR_RETURN(const DatasetPtr encoded, encoder.Encode(data.train, DataUse::kTraining));
  EncodedRows rows;
  SCULL_RETURN_IF_ERROR(rows.Append(*encoded));
  forecast.least_scale = LeastScale(all, rows.labels());
  forecast.past = ChangingNumbers(all, rows, preprocessing.features);
  NoteUses(preprocessing, data.notes);
  return {};
}

}  // namespace scull
