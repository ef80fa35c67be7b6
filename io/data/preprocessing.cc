// Writes Preprocessing as JSON and reads it back. docs/data.md specifies the format.
#include "scull/io/data/preprocessing.h"

#include <algorithm>
#include <nlohmann/json.hpp>

namespace scull {
namespace {

using Json = nlohmann::json;

// Preprocessing is written as the oldest version that can hold it.
constexpr int kFirstVersion = 1, kVersion = 2;
constexpr size_t kMaxDepth = 8;

// In the order of ColumnType.
const std::vector<std::string>& TypeNames() {
  static const std::vector<std::string> names = {"number", "date",      "category", "hash",
                                                 "text",   "wordpiece", "image"};
  return names;
}

// Calls visit(key, member) for each member that the column's type uses.
void VisitMembers(auto& column, const auto& visit) {
  using enum ColumnType;
  visit("name", column.name);
  visit("field", column.field);
  if (IsNumeric(column.type)) {
    visit("mean", column.mean);
    visit("deviation", column.deviation);
    visit("was_missing", column.was_missing);
  } else if (column.type == kHash) {
    visit("buckets", column.buckets);
  } else if (column.type == kImage) {
    visit("height", column.image.height);
    visit("width", column.image.width);
    visit("channels", column.image.channels);
    visit("stretch", column.image.stretch);
    visit("mean", column.image.mean);
    visit("deviation", column.image.deviation);
  } else {
    visit("vocabulary", column.vocabulary);
  }
  if (column.type == kCategory) visit("holds_numbers", column.holds_numbers);
  if (column.type == kWords || column.type == kWordPieces) visit("max_length", column.max_length);
  if (column.type == kWordPieces) {
    visit("lowercase", column.lowercase);
    visit("pads_to_batch", column.pads_to_batch);
  }
}

// Calls visit(key, member, usual) for each member that needs version 2. Such a member is written
// only if it differs from its usual value.
void VisitOptionalMembers(auto& column, const auto& visit) {
  const Column usual;
  visit("standardised", column.standardised, usual.standardised);
  visit("bgr", column.image.bgr, usual.image.bgr);
  visit("channels_last", column.image.channels_last, usual.image.channels_last);
  visit("special_tokens", column.special_tokens, usual.special_tokens);
}

// Raises `version` to the one that the columns need.
Json ToJson(const std::vector<Column>& columns, int& version) {
  Json list = Json::array();
  for (const Column& column : columns) {
    Json& object = list.emplace_back(Json{{"type", ToString(column.type)}});
    VisitMembers(column, [&](const char* key, const auto& member) { object[key] = member; });
    VisitOptionalMembers(column, [&](const char* key, const auto& member, const auto& usual) {
      if (member == usual) return;
      object[key] = member;
      version = kVersion;
    });
  }
  return list;
}

absl::StatusOr<std::vector<Column>> ColumnsOf(const Json& list) {
  std::vector<Column> columns;
  for (const Json& object : list) {
    Column& column = columns.emplace_back();
    SCULL_ASSIGN_OR_RETURN(column.type, ParseColumnType(object.at("type")));
    VisitMembers(column, [&]<typename T>(const char* key, T& member) {
      // Converting a huge float would be undefined; -1 is refused as out of range.
      if constexpr (std::is_same_v<T, int64_t>) {
        member = object.at(key).is_number_integer() ? object.at(key).get<int64_t>() : -1;
      } else {
        object.at(key).get_to(member);
      }
    });
    VisitOptionalMembers(column, [&](const char* key, auto& member, const auto& usual) {
      member = object.value(key, usual);
    });
  }
  return columns;
}

}  // namespace

std::string ToString(ColumnType type) { return TypeNames()[static_cast<size_t>(type)]; }

absl::StatusOr<ColumnType> ParseColumnType(const std::string& name) {
  const auto found = std::ranges::find(TypeNames(), name);
  if (found != TypeNames().end()) return static_cast<ColumnType>(found - TypeNames().begin());
  return InvalidArgument("unknown column type '", name, "'", DidYouMean(name, TypeNames()));
}

std::string ToJson(const Preprocessing& preprocessing) {
  int version = kFirstVersion;
  Json json = {{"features", ToJson(preprocessing.features, version)},
               {"labels", ToJson(preprocessing.labels, version)},
               {"kept", preprocessing.kept}};
  json["version"] = version;
  return json.dump(-1, ' ', false, Json::error_handler_t::replace);
}

absl::StatusOr<Preprocessing> ParsePreprocessing(const std::string& json) {
  try {
    const Json root = Json::parse(json, [](int depth, Json::parse_event_t, const Json&) {
      if (static_cast<size_t>(depth) > kMaxDepth) throw std::length_error("it nests too deep");
      return true;
    });
    if (root.at("version") != kFirstVersion && root.at("version") != kVersion) {
      return InvalidArgument("the preprocessing has version ", root.at("version").dump(),
                             ", and this Scull reads up to version ", kVersion);
    }
    Preprocessing preprocessing{.kept = root.at("kept")};
    SCULL_ASSIGN_OR_RETURN(preprocessing.features, ColumnsOf(root.at("features")));
    SCULL_ASSIGN_OR_RETURN(preprocessing.labels, ColumnsOf(root.at("labels")));
    return preprocessing;
  } catch (const std::exception& error) {
    return absl::DataLossError(Text("the preprocessing is damaged: ", error.what()));
  }
}

}  // namespace scull
