#include "scull/io/data/forecast/window_dataset.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>
#include <set>
#include <unordered_map>

#include "absl/strings/str_join.h"
#include "scull/io/bytes/running_checksum.h"
#include "scull/io/data/columns/column_encoder.h"
#include "scull/io/data/forecast/calendar.h"
#include "scull/io/data/forecast/encoded_rows.h"
#include "scull/io/data/forecast/series.h"
#include "scull/io/datasets/epoch_cursor.h"
#include "scull/io/datasets/shuffle.h"

namespace scull {
namespace {

constexpr float kUnknown = std::numeric_limits<float>::quiet_NaN();

// A window ends at a row that has a label.
struct SeriesWindow {
  const SeriesRow& last() const { return series->rows[end]; }

  const Series* series = nullptr;
  size_t end = 0;
};

// What a dataset and its iterators share. It does not change once it is made.
struct Windows {
  const Forecast& forecast() const { return *preprocessing.forecast; }
  bool HasLabel(const SeriesRow& row) const { return !std::isnan(rows.labels().At(row.row, 0)); }

  Preprocessing preprocessing;
  bool is_for_prediction = false;
  EncodedRows rows;
  // The rows from this place on are history, and are never predicted.
  int64_t own_rows = 0;
  std::vector<Series> series;
  std::vector<SeriesWindow> all;
  std::vector<size_t> past_places;
  std::vector<Field> fields;
};

// The rows of the window's horizon. Steps with no row are left out.
std::span<const SeriesRow> RowsAfter(const SeriesWindow& window, int64_t horizon) {
  const std::span<const SeriesRow> later = std::span(window.series->rows).subspan(window.end + 1);
  const auto end =
      std::ranges::upper_bound(later, window.last().step + horizon, {}, &SeriesRow::step);
  return {later.begin(), end};
}

// The time that is `ahead` steps after the window. Whether the 28th of February is the 28th or the
// month's end is shown by the row before it.
Moment TimeAfter(const SeriesWindow& window, int64_t ahead, const TimeStep& step) {
  constexpr int kDaysInShortestMonth = 28;
  const SeriesRow& last = window.last();
  if (step.unit == "month" && window.end > 0) {
    const SeriesRow& before = window.series->rows[window.end - 1];
    const int day = last.moment.Written().day();
    if (day >= kDaysInShortestMonth && before.moment.Written().day() >= day)
      return After(before.moment, last.step - before.step + ahead, step);
  }
  return After(last.moment, ahead, step);
}

// Gathers the fields of some windows.
class BatchMaker {
 public:
  explicit BatchMaker(const Windows& windows) : windows_(windows), forecast_(windows.forecast()) {}

  void Add(const SeriesWindow& window) {
    AddPast(window);
    const Moment& now = window.last().moment;
    AppendCalendar(forecast_.calendar, After(now, 1, forecast_.step), floats_[kCalendarField]);
    for (const auto& [name, values] : windows_.rows.by_field()) {
      if (name.starts_with(kKnownPrefix)) {
        AddFuture(window, values, name);
      } else if (name != kHistoryField) {
        const std::byte* const row = values.Row(window.last().row);
        bytes_[name].insert(bytes_[name].end(), row, row + values.row_bytes());
      }
    }
    batch_.source_rows.push_back(window.last().row);
    if (windows_.is_for_prediction) {
      AddSeriesAndTimes(window);
    } else {
      AddFuture(window, windows_.rows.labels(), windows_.preprocessing.labels[0].field);
    }
  }

  absl::StatusOr<Batch> Finish() && {
    for (const Field& field : windows_.fields) {
      Ints dims = field.row_dims;
      dims.insert(dims.begin(), batch_.size());
      SCULL_ASSIGN_OR_RETURN(Tensor tensor, Tensor::Allocate(field.dtype, std::move(dims)));
      const std::span<const std::byte> gathered =
          bytes_.contains(field.name) ? std::span<const std::byte>(bytes_[field.name])
                                      : std::as_bytes(std::span(floats_[field.name]));
      std::ranges::copy(gathered, tensor.mutable_bytes());
      batch_.tensors[field.name] = std::move(tensor);
    }
    return std::move(batch_);
  }

 private:
  // A step with no label counts as one with no row, as it does in training.
  void AddPast(const SeriesWindow& window) {
    const auto steps = static_cast<size_t>(forecast_.window);
    const size_t width = windows_.past_places.size();
    std::vector<float>&history = floats_[kHistoryField], &past = floats_[kPastField];
    const size_t history_start = history.size(), past_start = past.size();
    history.resize(history_start + steps);
    past.resize(past_start + steps * width, kUnknown);
    const EncodedRows::Values& labels = windows_.rows.labels();
    const EncodedRows::Values* const numbers =
        width == 0 ? nullptr : &windows_.rows.by_field().at(kNumbersField);

    // Going back in time, each label fills its own step and the empty ones after it.
    const int64_t first_step = window.last().step - forecast_.window + 1;
    auto unfilled = history.end();
    const auto start = history.begin() + static_cast<ptrdiff_t>(history_start);
    for (size_t count = window.end + 1; count > 0 && unfilled != start; --count) {
      const SeriesRow& row = window.series->rows[count - 1];
      const float label = labels.At(row.row, 0);
      if (std::isnan(label)) continue;
      const int64_t place = row.step - first_step;
      const auto own = start + std::max<int64_t>(place, 0);
      std::fill(own, unfilled, label);
      unfilled = own;
      for (size_t i = 0; i < width && place >= 0; ++i)
        past[past_start + place * width + i] = numbers->At(row.row, windows_.past_places[i]);
    }
    // A series that is shorter than the window starts with copies of its first value.
    std::fill(start, unfilled, *unfilled);
  }

  // A step with no row has NaN for numbers, and 0 for ids.
  void AddFuture(const SeriesWindow& window, const EncodedRows::Values& values,
                 const std::string& field) {
    std::vector<std::byte>& bytes = bytes_[field];
    const size_t start = bytes.size(), row_bytes = values.row_bytes();
    bytes.resize(start + forecast_.horizon * row_bytes);
    if (values.field.dtype == DType::kFloat32) {
      for (size_t at = start; at < bytes.size(); at += sizeof(float))
        std::memcpy(&bytes[at], &kUnknown, sizeof(float));
    }
    for (const SeriesRow& row : RowsAfter(window, forecast_.horizon)) {
      const int64_t place = row.step - window.last().step - 1;
      std::memcpy(&bytes[start + place * row_bytes], values.Row(row.row), row_bytes);
    }
  }

  void AddSeriesAndTimes(const SeriesWindow& window) {
    for (size_t i = 0; i < forecast_.series.size(); ++i)
      batch_.kept[forecast_.series[i]].push_back(window.series->cells[i]);
    std::vector<std::string> times;
    for (int64_t ahead = 1; ahead <= forecast_.horizon; ++ahead)
      times.push_back(ToText(TimeAfter(window, ahead, forecast_.step), forecast_.step));
    batch_.kept[kForecastTimesKey].push_back(absl::StrJoin(times, ","));
  }

  const Windows& windows_;
  const Forecast& forecast_;
  Batch batch_;
  // Each field is gathered in one of these.
  std::map<std::string, std::vector<float>> floats_;
  std::map<std::string, std::vector<std::byte>> bytes_;
};

class WindowIterator final : public BatchIterator {
 public:
  WindowIterator(std::shared_ptr<const Windows> windows, const BatchOptions& options,
                 int64_t position)
      : windows_(std::move(windows)),
        options_(options),
        cursor_(std::ssize(windows_->all), options, position) {}

  absl::StatusOr<std::optional<Batch>> Next() override {
    const std::optional<EpochCursor::Range> range = cursor_.Next();
    if (!range) return std::nullopt;
    if (options_.shuffle && range->epoch != ordered_epoch_) {
      order_ = ShuffledOrder(std::ssize(windows_->all), options_.seed, range->epoch);
      ordered_epoch_ = range->epoch;
    }
    BatchMaker maker(*windows_);
    for (int64_t index = range->begin; index < range->end; ++index)
      maker.Add(windows_->all[options_.shuffle ? order_[index] : index]);
    SCULL_ASSIGN_OR_RETURN(Batch batch, std::move(maker).Finish());
    batch.epoch = range->epoch;
    batch.position = cursor_.position();
    return batch;
  }

 private:
  const std::shared_ptr<const Windows> windows_;
  const BatchOptions options_;
  EpochCursor cursor_;
  Ints order_;
  int64_t ordered_epoch_ = -1;
};

class WindowDataset final : public Dataset {
 public:
  explicit WindowDataset(std::shared_ptr<const Windows> windows) : windows_(std::move(windows)) {}

  const std::vector<Field>& fields() const override { return windows_->fields; }
  std::optional<int64_t> row_count() const override { return std::ssize(windows_->all); }

  // Checkpoints store the result, so it must not change between releases.
  absl::StatusOr<DataFingerprint> Fingerprint() const override {
    RunningChecksum sum;
    for (const Series& series : windows_->series) {
      sum.Add(series.key);
      for (const SeriesRow& row : series.rows) {
        sum.Add({reinterpret_cast<const char*>(&row.moment.value), sizeof(double)});
        for (const auto& [name, values] : windows_->rows.by_field())
          sum.Add({reinterpret_cast<const char*>(values.Row(row.row)), values.row_bytes()});
      }
    }
    return DataFingerprint{.checksum = sum.ToText(), .is_complete = true};
  }

 private:
  absl::StatusOr<std::unique_ptr<BatchIterator>> OpenAt(const BatchOptions& options,
                                                        int64_t position) const override {
    return std::make_unique<WindowIterator>(windows_, options, position);
  }

  std::shared_ptr<const Windows> windows_;
};

std::vector<Field> FieldsOf(const Windows& windows) {
  const Forecast& forecast = windows.forecast();
  std::vector<Field> fields = {{kHistoryField, DType::kFloat32, {forecast.window}}};
  if (const int64_t width = std::ssize(windows.past_places); width > 0)
    fields.push_back({kPastField, DType::kFloat32, {forecast.window, width}});
  if (const int64_t parts = std::ssize(forecast.calendar); parts > 0)
    fields.push_back({kCalendarField, DType::kFloat32, {parts * kValuesPerCalendarPart}});
  if (!windows.is_for_prediction)
    fields.push_back({windows.preprocessing.labels[0].field, DType::kFloat32, {forecast.horizon}});
  for (const auto& [name, values] : windows.rows.by_field()) {
    if (name == kHistoryField) continue;
    Ints& dims = fields.emplace_back(values.field).row_dims;
    if (name.starts_with(kKnownPrefix)) dims.insert(dims.begin(), forecast.horizon);
  }
  std::ranges::sort(fields, {}, &Field::name);
  return fields;
}

// Puts the rows of `history` that are earlier than a series' own in front of those.
void PrependHistory(const std::vector<Series>& history, Windows& windows) {
  std::unordered_map<std::string, const Series*> by_key;
  for (const Series& series : history) by_key[series.key] = &series;
  for (Series& series : windows.series) {
    const auto found = by_key.find(series.key);
    if (found == by_key.end()) continue;
    std::vector<SeriesRow> earlier;
    for (const SeriesRow& row : found->second->rows) {
      if (row.moment.value < series.rows[0].moment.value)
        earlier.push_back({row.moment, windows.own_rows + row.row});
    }
    series.rows.insert(series.rows.begin(), earlier.begin(), earlier.end());
  }
}

absl::Status FindLabelledWindows(Windows& windows) {
  const Forecast& forecast = windows.forecast();
  int64_t longest = 0;
  for (const Series& series : windows.series) {
    longest = std::max(longest, series.rows.back().step + 1);
    for (size_t end = 0; end + 1 < series.rows.size(); ++end) {
      const SeriesRow &last = series.rows[end], &next = series.rows[end + 1];
      if (last.step + 1 >= forecast.window && next.row < windows.own_rows &&
          next.step - last.step <= forecast.horizon)
        windows.all.push_back({&series, end});
    }
  }
  if (!windows.all.empty()) return {};
  return InvalidArgument("no series has a window of ", forecast.window,
                         " steps and a value after it (the longest has ", longest,
                         " steps); give more rows, or a smaller data.forecast.window");
}

absl::Status CheckFutureIsKnown(const SeriesWindow& window, const Forecast& forecast) {
  const std::span<const SeriesRow> rows = RowsAfter(window, forecast.horizon);
  if (forecast.known.empty() || std::ssize(rows) == forecast.horizon) return {};
  int64_t ahead = 1;
  while (ahead <= std::ssize(rows) && rows[ahead - 1].step == window.last().step + ahead) ++ahead;
  return InvalidArgument(window.series->Name(), " has no row for ",
                         ToText(TimeAfter(window, ahead, forecast.step), forecast.step),
                         "; the model needs ", NameList(NamesOf(forecast.known)), " for the ",
                         forecast.horizon, " steps ahead, in rows with an empty label");
}

absl::Status FindLatestWindows(Windows& windows, std::vector<std::string>& notes) {
  const Forecast& forecast = windows.forecast();
  std::vector<std::string> short_series;
  for (const Series& series : windows.series) {
    size_t count = series.rows.size();
    while (count > 0 && !windows.HasLabel(series.rows[count - 1])) --count;
    if (count == 0) {
      return InvalidArgument(series.Name(), " has no value of ",
                             Quoted(windows.preprocessing.labels[0].name),
                             " to forecast from; give its history too");
    }
    const SeriesWindow& window = windows.all.emplace_back(SeriesWindow{&series, count - 1});
    SCULL_RETURN_IF_ERROR(CheckFutureIsKnown(window, forecast));
    if (window.last().step + 1 < forecast.window) short_series.push_back(series.Name());
  }
  if (!short_series.empty()) {
    notes.push_back(Text("a history shorter than the window of ", forecast.window, " steps for ",
                         NameList(short_series, 3), ", which makes for poor forecasts"));
  }
  return {};
}

// Refuses an empty cell in the horizon's rows, in a known column that training always had.
absl::Status CheckKnownCells(const RawData& data, const Windows& windows) {
  std::vector<std::string> columns;
  for (const Column& column : windows.forecast().known) {
    if (column.known_share >= 1) columns.push_back(column.name);
  }
  if (columns.empty()) return {};
  std::vector<bool> is_ahead(windows.own_rows);
  for (const SeriesWindow& window : windows.all) {
    for (const SeriesRow& row : RowsAfter(window, windows.forecast().horizon))
      is_ahead[row.row] = true;
  }
  SCULL_ASSIGN_OR_RETURN(const ColumnReader reader, ColumnReader::Of(data, columns));
  size_t index = 0;
  return reader.ReadAll([&](const RowView& row) -> absl::Status {
    if (!is_ahead[index++]) return {};
    for (size_t cell = 0; cell < columns.size(); ++cell) {
      if (Trimmed(row.cells[cell]).empty())
        return InvalidArgument(row.Where(cell), " is empty, but the model needs it in advance");
    }
    return {};
  });
}

}  // namespace

absl::Status CheckForecast(const Preprocessing& preprocessing) {
  const Forecast& forecast = *preprocessing.forecast;
  const std::vector<Column>& labels = preprocessing.labels;
  if (labels.size() != 1 || labels[0].type != ColumnType::kNumber)
    return InvalidArgument("a forecast needs one label, which holds numbers");
  SCULL_RETURN_IF_ERROR(
      CheckRange("data.forecast.horizon", forecast.horizon, 1, kMaxForecastSteps));
  SCULL_RETURN_IF_ERROR(CheckRange("data.forecast.window", forecast.window, 1, kMaxForecastSteps));
  SCULL_RETURN_IF_ERROR(CheckRange("data.forecast.season", forecast.season, 1, forecast.window));
  SCULL_RETURN_IF_ERROR(CheckStep(forecast.step, preprocessing.split.time.are_dates()));
  SCULL_RETURN_IF_ERROR(CheckCalendarParts(forecast.calendar));
  if (!forecast.calendar.empty() && !preprocessing.split.time.are_dates())
    return InvalidArgument("data.forecast.calendar needs dates in data.time");
  if (std::set(forecast.series.begin(), forecast.series.end()).size() < forecast.series.size())
    return InvalidArgument("data.forecast.series lists a column twice");
  std::set<std::string> taken = {kHistoryField, kPastField, kCalendarField};
  if (!taken.insert(labels[0].field).second)
    return InvalidArgument("a forecast's label cannot fill the field ", Quoted(labels[0].field));
  for (const auto* columns : {&preprocessing.features, &forecast.known}) {
    for (const Column& column : *columns) {
      if (column.type == ColumnType::kImage || column.type == ColumnType::kWordPieces) {
        return InvalidArgument("a forecast cannot read the ", column.type, " column ",
                               Quoted(column.name), "; list it in data.ignore");
      }
      const std::string& field = column.field;
      if (field.starts_with(kKnownPrefix) != (columns == &forecast.known) || taken.contains(field))
        return InvalidArgument("a forecast's column cannot fill the field ", Quoted(field));
    }
  }
  return {};
}

absl::StatusOr<DatasetPtr> WindowsOf(const RawData& data, const std::optional<RawData>& history,
                                     DataUse use, const Preprocessing& preprocessing,
                                     const EncoderOptions& options,
                                     std::vector<std::string>& notes) {
  const auto windows =
      std::make_shared<Windows>(Windows{preprocessing, use == DataUse::kPrediction});
  const Forecast& forecast = windows->forecast();
  const TimeColumns& time = preprocessing.split.time;
  SCULL_ASSIGN_OR_RETURN(const Encoder encoder,
                         Encoder::Create(PreprocessingOfRows(preprocessing), /*threads=*/1,
                                         {.most_kept_bytes = 0,
                                          .allow_changed_columns = options.allow_changed_columns}));
  // The rows that only give the known columns leave the others empty, which is nothing to report.
  std::vector<std::string> unwanted_notes;
  const bool has_future_rows = windows->is_for_prediction && !forecast.known.empty();
  SCULL_ASSIGN_OR_RETURN(const DatasetPtr own,
                         encoder.Encode(data, use, {}, has_future_rows ? &unwanted_notes : &notes));
  SCULL_RETURN_IF_ERROR(windows->rows.Append(*own));
  windows->own_rows = windows->rows.size();
  SCULL_ASSIGN_OR_RETURN(windows->series, ReadSeries(data, time, forecast.series, notes));
  // Where the time is the order of the rows, that of another file says nothing.
  if (history && (use == DataUse::kHeldOut || !time.names.empty())) {
    SCULL_ASSIGN_OR_RETURN(const DatasetPtr earlier, encoder.Encode(*history, DataUse::kHeldOut));
    SCULL_RETURN_IF_ERROR(windows->rows.Append(*earlier));
    SCULL_ASSIGN_OR_RETURN(const std::vector<Series> series,
                           ReadSeries(*history, time, forecast.series, unwanted_notes));
    PrependHistory(series, *windows);
  }
  for (Series& series : windows->series) SCULL_RETURN_IF_ERROR(NumberSteps(forecast.step, series));
  SCULL_RETURN_IF_ERROR(windows->is_for_prediction ? FindLatestWindows(*windows, notes)
                                                   : FindLabelledWindows(*windows));
  if (windows->is_for_prediction) SCULL_RETURN_IF_ERROR(CheckKnownCells(data, *windows));
  windows->past_places =
      PlacesAmongNumbers(PastColumns(forecast, preprocessing.features), preprocessing.features);
  windows->fields = FieldsOf(*windows);
  return std::make_shared<const WindowDataset>(windows);
}

}  // namespace scull
