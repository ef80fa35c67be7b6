// A forecast predicts the next values of a label from a window of its latest ones. The rows of the
// table form one or more series, and each time in a series ends one window, which is one example.
// docs/reference/forecasting.md describes it for users.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "scull/io/data/columns/column.h"

namespace scull {

// The most steps that a horizon or a window may have.
inline constexpr int64_t kMaxForecastSteps = 10'000;

// An example has these fields. Each feature also fills its usual field, from the window's last row,
// and the label's field is float32[horizon], with NaN where a value is not known.
//
// float32[window]: the label, oldest first. A step with no value repeats the one before it.
inline constexpr char kHistoryField[] = "history";
// float32[window, Forecast::past]: those columns, with NaN where a value is not known.
inline constexpr char kPastField[] = "past";
// float32[some]: waves that say where the first forecast time lies in each of Forecast::calendar.
inline constexpr char kCalendarField[] = "calendar";
// The fields of Forecast::known have this in front of their usual names, and an axis of `horizon`.
inline constexpr char kKnownPrefix[] = "future.";

// Preprocessed (estimator/preprocessed.h) derives these two for the model.
//
// float32[window, 1 + Forecast::past]: the scaled label, and then those columns.
inline constexpr char kWindowField[] = "window";
// float32[horizon, some]: the known columns, each step as a table's features are.
inline constexpr char kFutureField[] = "future";

// In prediction, Batch::kept has each example's series by their columns, and by this key the times
// of its forecasts, with commas between them.
inline constexpr char kForecastTimesKey[] = "scull.forecast_times";

// What the user says about a forecast. What is left out is inferred.
struct ForecastOptions {
  // How many steps to predict.
  int64_t horizon = 0;
  // How many steps the model sees, and after how many the pattern repeats; 1 is never.
  std::optional<int64_t> window = {}, season = {};
  // The columns that tell the series apart.
  std::optional<std::vector<std::string>> series = {};
  // The columns whose values are known ahead of their time, such as a planned price.
  std::vector<std::string> known = {};
  // Any of "hour", "weekday" and "day_of_year".
  std::optional<std::vector<std::string>> calendar = {};
};

// The time from one row of a series to the next.
struct TimeStep {
  // "month", "day" or "second"; empty if the times are numbers.
  std::string unit;
  double size = 1;
  // For a step of one day, the days of the week that do not count. Monday is 0.
  std::vector<int> skipped_weekdays;
};

// A fitted forecast. Its time is that of Preprocessing::split.
struct Forecast {
  int64_t horizon = 1, window = 1, season = 1;
  TimeStep step;
  std::vector<std::string> series;
  // The names of the number features that change within a series.
  std::vector<std::string> past;
  // These columns are not among Preprocessing::features.
  std::vector<Column> known;
  std::vector<std::string> calendar;
  // A window is scaled by its own deviation, or by this if that is less.
  double least_scale = 1;
};

// The columns of `features` that fill kPastField, in its order.
std::vector<const Column*> PastColumns(const Forecast& forecast,
                                       const std::vector<Column>& features);

}  // namespace scull
