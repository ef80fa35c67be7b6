#include "scull/estimator/config/data/split_keys.h"

namespace scull {
namespace {

using Names = std::vector<std::string>;

std::optional<int64_t> CountIn(const ConfigNode& node) {
  return node.is_null() ? std::nullopt : std::optional(*node.AsInt());
}

std::optional<Names> NamesIn(const ConfigNode& node) {
  return node.is_null() ? std::nullopt : std::optional(node.Texts());
}

void SetChildIfNull(ConfigNode& parent, const std::string& key, const std::string& value) {
  if (parent[key].is_null()) parent.Child(key).Set(value);
}

void ListIfNull(ConfigNode& parent, const std::string& key, const Names& names) {
  if (parent[key].is_null()) parent.Child(key).AppendAll(names);
}

}  // namespace

absl::Status ReadSplitKeys(const ConfigNode& data, const RawData& rows, FitOptions& options) {
  const ConfigNode& forecast = data["forecast"];
  SCULL_RETURN_IF_ERROR(data["split"].CheckOneOf({"random", "time", "group"}));
  for (const ConfigNode* node :
       {&data["time"], &data["group"], &forecast["series"], &forecast["known"]}) {
    for (const std::string& name : node->Texts())
      SCULL_RETURN_IF_ERROR(node->Blame(ColumnNamed(rows, name)).status());
  }
  options.split = ParseSplitBy(data["split"].text);
  options.time = NamesIn(data["time"]);
  options.group = data["group"].text;
  if (forecast.is_null()) return {};
  options.forecast = ForecastOptions{.horizon = CountIn(forecast["horizon"]).value_or(0),
                                     .window = CountIn(forecast["window"]),
                                     .season = CountIn(forecast["season"]),
                                     .series = NamesIn(forecast["series"]),
                                     .known = forecast["known"].Texts(),
                                     .calendar = NamesIn(forecast["calendar"])};
  return {};
}

void WriteSplitKeys(const FittedData& fitted, ConfigNode& data) {
  const RowSplit& split = fitted.preprocessing.split;
  // A run from before these keys has none of them, and must resolve to the same config.
  if (fitted.held_out && data["preprocessing"].text != "plain")
    SetChildIfNull(data, "split", ToString(split.by));
  if (split.by == SplitBy::kTime) ListIfNull(data, "time", split.time.names);
  if (!fitted.preprocessing.forecast) return;
  const Forecast& forecast = *fitted.preprocessing.forecast;
  ConfigNode& section = data.Child("forecast");
  SetChildIfNull(section, "window", Text(forecast.window));
  SetChildIfNull(section, "season", Text(forecast.season));
  ListIfNull(section, "series", forecast.series);
  ListIfNull(section, "calendar", forecast.calendar);
}

}  // namespace scull
