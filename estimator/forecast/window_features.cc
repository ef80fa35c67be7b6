#include "scull/estimator/forecast/window_features.h"

#include <algorithm>

#include "scull/io/data/columns/column_kind.h"

namespace scull {
namespace {

// Each is [batch, 1].
struct WindowStatistics {
  WindowStatistics(const Var& history, const Forecast& forecast)
      : last(Slice(history, 1, forecast.window - 1, 1)),
        mean(ReduceMean(history, {1}, /*keep_dims=*/true)),
        scale(Maximum(ReduceStd(history, {.axes = {1}, .keep_dims = true, .correction = 0}),
                      forecast.least_scale)) {}

  Var last, mean, scale;
};

// The number of values in a row of that field; 0 if there is no such field.
int64_t WidthOf(const Features& in, const std::string& name) {
  const auto field = std::ranges::find(in.fields(), name, &Field::name);
  return field == in.fields().end() ? 0 : ElementCount(field->row_dims);
}

Var WindowOf(const Features& in, const Preprocessing& preprocessing) {
  const Forecast& forecast = *preprocessing.forecast;
  const WindowStatistics window(in[kHistoryField], forecast);
  Var label = Unsqueeze((in[kHistoryField] - window.mean) / window.scale, 2);
  const FieldColumns columns = PastColumns(forecast, preprocessing.features);
  if (columns.empty()) return label;
  const Var past = NumberKind().Prepared(in[kPastField], columns, ColumnRole::kFeature);
  return Concat({label, Where(IsNan(past), 0, past)}, {.axis = 2});
}

// How far the window lies from zero beside its own scale, between -1 and 1. It lets the model learn
// that a count stays positive, and it levels off, so that a trend cannot carry it out of range.
Var LevelOf(const Features& in, const Forecast& forecast) {
  const WindowStatistics window(in[kHistoryField], forecast);
  return window.mean / (Abs(window.mean) + window.scale);
}

}  // namespace

Features KnownRows(const Features& in) {
  std::vector<Features::Derived> rows;
  for (Field field : in.fields()) {
    if (!field.name.starts_with(kKnownPrefix)) continue;
    field.row_dims.erase(field.row_dims.begin());
    rows.push_back({field, [in, name = field.name] {
                      const Var steps = in[name];
                      Shape shape = steps.shape();
                      shape[1] = shape[0] * shape[1];
                      return Reshape(steps, Shape(shape.begin() + 1, shape.end()));
                    }});
  }
  return Features(in.builder(), {}).With(std::move(rows));
}

Features WindowFeatures(const Features& in, const Features& known,
                        const Preprocessing& preprocessing) {
  const auto fitted = std::make_shared<const Preprocessing>(preprocessing);
  const Forecast& forecast = *fitted->forecast;
  const int64_t horizon = forecast.horizon;
  const int64_t window_width = 1 + std::ssize(PastColumns(forecast, fitted->features));
  std::vector<Features::Derived> derived = {
      {{kWindowField, DType::kFloat32, {forecast.window, window_width}},
       [in, fitted] { return WindowOf(in, *fitted); }}};
  if (const int64_t width = WidthOf(known, kFeaturesField); width > 0) {
    derived.push_back({{kFutureField, DType::kFloat32, {horizon, width}}, [=] {
                         const Var rows = known[kFeaturesField];
                         return Reshape(rows, {in[kHistoryField].dim(0), horizon, width});
                       }});
  }
  if (const std::string& label = fitted->labels[0].field; in.contains(label)) {
    derived.push_back({{label, DType::kFloat32, {horizon}}, [in, fitted, label] {
                         const WindowStatistics window(in[kHistoryField], *fitted->forecast);
                         return (in[label] - window.last) / window.scale;
                       }});
  }
  const Features parts = in.With(std::move(derived));

  // The features of the last row come first, so that the numbers stand where a table's do.
  std::vector<std::string> names;
  int64_t width = 1;  // For the level.
  for (const char* name : {kFeaturesField, kWindowField, kFutureField, kCalendarField}) {
    if (!parts.contains(name)) continue;
    names.emplace_back(name);
    width += WidthOf(parts, name);
  }
  return parts.With({kFeaturesField, DType::kFloat32, {width}}, [parts, names, fitted] {
    Vars all;
    for (const std::string& name : names) all.push_back(Flatten(parts[name]));
    all.push_back(LevelOf(parts, *fitted->forecast));
    return Concat(all, {.axis = 1});
  });
}

Var RestoredForecast(const Var& prediction, const Preprocessing& preprocessing) {
  const Forecast& forecast = *preprocessing.forecast;
  Builder builder = prediction.builder();
  const Var history = builder.Find(kHistoryField);
  if (!history) return builder.Fail("a forecast's model must read 'features' or 'window'");
  const WindowStatistics window(history, forecast);
  Var restored = prediction * window.scale + window.last;
  const double origin = preprocessing.labels[0].values[0].origin;
  return origin == 0 ? restored : Cast(restored, DType::kFloat64) + origin;
}

}  // namespace scull
