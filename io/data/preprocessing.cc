// Writes Preprocessing as JSON and reads it back. docs/reference/data.md specifies the format.
#include "scull/io/data/preprocessing.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <nlohmann/json.hpp>

#include "scull/io/data/columns/column_kind.h"
#include "scull/io/data/numbers/transforms.h"

namespace scull {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Transform, name, offset, scale)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(NumberValue, part, origin, transforms, knots)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(LeftOutColumn, name, reason)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(TimeColumns, names, starts_with_date, date_order)

namespace {

using Json = nlohmann::json;

constexpr int kNewestVersion = 5;
// It added the split, the forecast and the columns that were left out.
constexpr int kVersionWithSplits = 3;
// Earlier versions store no transforms, and ColumnKind::Migrate supplies those that they meant.
constexpr int kVersionWithTransforms = 3;
constexpr int kVersionWithGroups = 5;
constexpr size_t kMaxRecordDepth = 8;

std::vector<StoredMember> MembersOf(Column& column) {
  std::vector<StoredMember> members = KindOf(column.type).Members(column);
  members.insert(members.end(), {{"name", &column.name},
                                 {"field", &column.field},
                                 {"missing", &column.missing, 3},
                                 {"known_share", &column.known_share, 3}});
  return members;
}

Json JsonOfMember(const StoredMember& member) {
  return std::visit([](const auto* value) { return Json(*value); }, member.value);
}

// Leaves out what that version cannot hold.
Json WriteColumn(Column column, int version) {
  Column defaults{.type = column.type};
  const std::vector<StoredMember> members = MembersOf(column), usual = MembersOf(defaults);
  Json object = {{"type", ToString(column.type)}};
  for (size_t i = 0; i < members.size(); ++i) {
    if (members[i].version > version) continue;
    Json value = JsonOfMember(members[i]);
    if (members[i].version == 1 || value != JsonOfMember(usual[i]))
      object[members[i].key] = std::move(value);
  }
  return object;
}

// Throws if the object is damaged.
absl::StatusOr<Column> ReadColumn(const Json& object, int version) {
  Column column;
  SCULL_ASSIGN_OR_RETURN(column.type, ParseColumnType(object.at("type")));
  for (const StoredMember& member : MembersOf(column)) {
    if (member.version > 1 && !object.contains(member.key)) continue;
    const Json& stored = object.at(member.key);
    std::visit(
        [&]<typename T>(T* value) {
          // Converting a huge float would be undefined; -1 is refused as out of range.
          if constexpr (std::is_same_v<T, int64_t>) {
            *value = stored.is_number_integer() ? stored.get<int64_t>() : -1;
          } else {
            *value = stored.get<T>();
          }
        },
        member.value);
  }
  if (version < kVersionWithTransforms) KindOf(column.type).Migrate(column);
  return column;
}

// Whether the column would come back whole from that version.
bool FitsIn(int version, const Column& column) {
  const absl::StatusOr<Column> read = ReadColumn(WriteColumn(column, version), version);
  return read.ok() && WriteColumn(*read, kNewestVersion) == WriteColumn(column, kNewestVersion);
}

int OldestVersionFor(const Preprocessing& preprocessing) {
  const bool needs_splits = preprocessing.skips_summary_rows || !preprocessing.left_out.empty() ||
                            preprocessing.split.by != SplitBy::kRandom;
  int version = needs_splits ? kVersionWithSplits : 1;
  if (!preprocessing.group.empty()) version = kVersionWithGroups;
  for (const auto* columns : {&preprocessing.features, &preprocessing.labels}) {
    for (const Column& column : *columns) {
      while (version < kNewestVersion && !FitsIn(version, column)) ++version;
    }
  }
  return version;
}

Json WriteColumns(const std::vector<Column>& columns, int version) {
  Json list = Json::array();
  for (const Column& column : columns) list.push_back(WriteColumn(column, version));
  return list;
}

absl::StatusOr<std::vector<Column>> ReadColumns(const Json& list, int version) {
  std::vector<Column> columns;
  for (const Json& object : list) {
    SCULL_ASSIGN_OR_RETURN(columns.emplace_back(), ReadColumn(object, version));
  }
  return columns;
}

Json WriteSplit(const RowSplit& split) {
  return {{"by", ToString(split.by)}, {"time", split.time}, {"group", split.group}};
}

absl::StatusOr<RowSplit> ReadSplit(const Json& object) {
  const std::optional<SplitBy> by = ParseSplitBy(object.at("by"));
  if (!by) return absl::DataLossError("the preprocessing is damaged: its split is unknown");
  return RowSplit{*by, object.at("time"), object.at("group")};
}

Json WriteForecast(const Forecast& forecast) {
  return {{"horizon", forecast.horizon},
          {"window", forecast.window},
          {"season", forecast.season},
          {"step_unit", forecast.step.unit},
          {"step_size", forecast.step.size},
          {"skipped_weekdays", forecast.step.skipped_weekdays},
          {"series", forecast.series},
          {"past", forecast.past},
          {"known", WriteColumns(forecast.known, kNewestVersion)},
          {"calendar", forecast.calendar},
          {"least_scale", forecast.least_scale}};
}

// Converting a huge float would be undefined, so what is no count is read as -1, which the Encoder
// refuses.
int64_t CountIn(const Json& value) { return value.is_number_integer() ? value.get<int64_t>() : -1; }

absl::StatusOr<Forecast> ReadForecast(const Json& object, int version) {
  Forecast forecast{.horizon = CountIn(object.at("horizon")),
                    .window = CountIn(object.at("window")),
                    .season = CountIn(object.at("season")),
                    .step = {object.at("step_unit"), object.at("step_size")},
                    .series = object.at("series"),
                    .past = object.at("past"),
                    .calendar = object.at("calendar"),
                    .least_scale = object.at("least_scale")};
  for (const Json& weekday : object.at("skipped_weekdays"))
    forecast.step.skipped_weekdays.push_back(static_cast<int>(CountIn(weekday)));
  SCULL_ASSIGN_OR_RETURN(forecast.known, ReadColumns(object.at("known"), version));
  return forecast;
}

// Whether lists and objects nest deeper than kMaxRecordDepth. The parser's own callback could tell,
// but with one it takes time that is quadratic in the length of a list.
bool NestsTooDeep(const std::string& json) {
  size_t depth = 0;
  bool is_in_text = false;
  for (size_t at = 0; at < json.size(); ++at) {
    const char c = json[at];
    if (c == '\\') ++at;
    if (c == '"') is_in_text = !is_in_text;
    if (is_in_text) continue;
    if ((c == '[' || c == '{') && ++depth > kMaxRecordDepth) return true;
    if ((c == ']' || c == '}') && depth > 0) --depth;
  }
  return false;
}

std::vector<float> KnotsInModelUnits(const Column& column, const NumberValue& value) {
  constexpr double kLargest = std::numeric_limits<float>::max();
  std::vector<double> own = value.knots;
  if (own.empty()) {
    for (int step = -6; step <= 6; ++step) own.push_back(column.mean + column.deviation * step / 2);
  }
  std::vector<float> knots;
  for (const double knot : own) {
    const double seen = Transformed(knot - value.origin, value.transforms);
    const auto rounded = static_cast<float>(std::clamp(seen, -kLargest, kLargest));
    if (knots.empty() || rounded > knots.back()) knots.push_back(rounded);
  }
  return knots;
}

}  // namespace

std::vector<std::vector<float>> KnotsOf(const Preprocessing& preprocessing) {
  std::vector<std::vector<float>> knots;
  for (const Column& column : preprocessing.features) {
    for (const NumberValue& value : column.values)
      knots.push_back(KnotsInModelUnits(column, value));
  }
  return knots;
}

std::string ToJson(const Preprocessing& preprocessing) {
  const int version = OldestVersionFor(preprocessing);
  Json json = {{"version", version}, {"kept", preprocessing.kept}};
  json["features"] = WriteColumns(preprocessing.features, version);
  json["labels"] = WriteColumns(preprocessing.labels, version);
  if (!preprocessing.left_out.empty()) json["left_out"] = preprocessing.left_out;
  if (preprocessing.skips_summary_rows) json["skips_summary_rows"] = true;
  if (preprocessing.split.by != SplitBy::kRandom) json["split"] = WriteSplit(preprocessing.split);
  if (preprocessing.forecast) json["forecast"] = WriteForecast(*preprocessing.forecast);
  if (!preprocessing.group.empty()) json["group"] = preprocessing.group;
  return json.dump(-1, ' ', false, Json::error_handler_t::replace);
}

absl::StatusOr<Preprocessing> ParsePreprocessing(const std::string& json) {
  if (NestsTooDeep(json))
    return absl::DataLossError("the preprocessing is damaged: it nests too deep");
  try {
    const Json root = Json::parse(json);
    const Json& stored_version = root.at("version");
    if (!stored_version.is_number_integer() || stored_version < 1 ||
        stored_version > kNewestVersion) {
      return InvalidArgument("the preprocessing has version ", stored_version.dump(),
                             ", and this Scull reads up to version ", kNewestVersion);
    }
    const int version = stored_version.get<int>();
    Preprocessing preprocessing{.kept = root.at("kept")};
    SCULL_ASSIGN_OR_RETURN(preprocessing.features, ReadColumns(root.at("features"), version));
    SCULL_ASSIGN_OR_RETURN(preprocessing.labels, ReadColumns(root.at("labels"), version));
    preprocessing.left_out = root.value("left_out", preprocessing.left_out);
    preprocessing.skips_summary_rows = root.value("skips_summary_rows", false);
    preprocessing.group = root.value("group", "");
    if (root.contains("split")) {
      SCULL_ASSIGN_OR_RETURN(preprocessing.split, ReadSplit(root.at("split")));
    }
    if (root.contains("forecast")) {
      SCULL_ASSIGN_OR_RETURN(preprocessing.forecast, ReadForecast(root.at("forecast"), version));
    }
    return preprocessing;
  } catch (const std::exception& error) {
    return absl::DataLossError(Text("the preprocessing is damaged: ", error.what()));
  }
}

}  // namespace scull
