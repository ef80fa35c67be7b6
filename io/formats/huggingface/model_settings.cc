#include "scull/io/formats/huggingface/model_settings.h"

#include <set>

#include "scull/io/bytes/errors.h"
#include "scull/io/formats/huggingface/json_file.h"

namespace scull {
namespace {

constexpr int64_t kLargestSize = 1 << 24, kMostLayers = 1024;
constexpr size_t kLongestList = 64, kLongestShown = 80;

bool IsWithin(const nlohmann::json& value, int64_t least, int64_t most) {
  return value.is_number_integer() && value.get<double>() >= static_cast<double>(least) &&
         value.get<double>() <= static_cast<double>(most);
}

nlohmann::json AsList(const nlohmann::json& value) {
  return value.is_array() ? value : nlohmann::json::array({value});
}

}  // namespace

struct ModelSettings::State {
  std::string name;
  nlohmann::json object;
  std::set<std::string> read;
  absl::Status status;
  std::set<std::string> ignored;  // These are among those that are read, and in each Part too.
};

absl::StatusOr<ModelSettings> ModelSettings::Parse(const std::string& json,
                                                   const std::string& name) {
  SCULL_ASSIGN_OR_RETURN(nlohmann::json object, ParseJsonFile(json, name));
  if (!object.is_object()) return Damaged(name, " is not a JSON object");
  return ModelSettings(std::make_shared<State>(State{name, std::move(object)}));
}

bool ModelSettings::Has(const std::string& key) {
  state_->read.insert(key);
  return state_->object.contains(key) && !state_->object[key].is_null();
}

bool ModelSettings::IsNull(const std::string& key) {
  return !Has(key) && state_->object.contains(key);
}

int64_t ModelSettings::Whole(const std::string& key, int64_t usual, int64_t least, int64_t most) {
  if (!Has(key)) return usual;
  if (IsWithin(state_->object[key], least, most)) return state_->object[key];
  Refuse(key, Text("expected a whole number from ", least, " to ", most));
  return usual;
}

int64_t ModelSettings::Size(const std::string& key, int64_t usual) {
  return Whole(key, usual, 1, kLargestSize);
}

int64_t ModelSettings::Layers(const std::string& key, int64_t usual) {
  return Whole(key, usual, 0, kMostLayers);
}

std::optional<int64_t> ModelSettings::Id(const std::string& key) {
  return Has(key) ? std::optional(Whole(key, 0, 0, kLargestSize)) : std::nullopt;
}

Ints ModelSettings::Sizes(const std::string& key, const Ints& usual) {
  if (!Has(key)) return usual;
  const nlohmann::json list = AsList(state_->object[key]);
  const auto is_size = [](const nlohmann::json& size) { return IsWithin(size, 1, kLargestSize); };
  if (!list.empty() && list.size() <= kLongestList &&
      std::all_of(list.begin(), list.end(), is_size))
    return list.get<Ints>();
  Refuse(key, Text("expected up to ", kLongestList, " sizes from 1 to ", kLargestSize));
  return usual;
}

double ModelSettings::Number(const std::string& key, double usual) {
  if (!Has(key)) return usual;
  if (state_->object[key].is_number()) return state_->object[key];
  Refuse(key, "expected a number");
  return usual;
}

std::vector<double> ModelSettings::Numbers(const std::string& key,
                                           const std::vector<double>& usual) {
  if (!Has(key)) return usual;
  const nlohmann::json list = AsList(state_->object[key]);
  const auto is_number = [](const nlohmann::json& value) { return value.is_number(); };
  if (!list.empty() && std::all_of(list.begin(), list.end(), is_number))
    return list.get<std::vector<double>>();
  Refuse(key, "expected numbers");
  return usual;
}

double ModelSettings::Rate(const std::string& key, double usual) {
  const double rate = Number(key, usual);
  if (rate >= 0 && rate < 1) return rate;
  Refuse(key, "expected 0 to below 1");
  return usual;
}

bool ModelSettings::Flag(const std::string& key, bool usual) {
  if (!Has(key)) return usual;
  if (state_->object[key].is_boolean()) return state_->object[key];
  Refuse(key, "expected true or false");
  return usual;
}

std::string ModelSettings::String(const std::string& key, const std::string& usual) {
  if (!Has(key)) return usual;
  if (state_->object[key].is_string()) return state_->object[key];
  Refuse(key, "expected text");
  return usual;
}

std::string ModelSettings::Json(const std::string& key) {
  return Has(key) ? state_->object[key].dump() : "null";
}

void ModelSettings::Require(const std::string& key, const std::string& json) {
  if (Has(key) && state_->object[key] != nlohmann::json::parse(json, nullptr, false))
    Refuse(key, Text("and Scull has only ", json));
}

void ModelSettings::Ignore(const std::vector<std::string>& keys) {
  state_->read.insert(keys.begin(), keys.end());
  state_->ignored.insert(keys.begin(), keys.end());
}

void ModelSettings::Refuse(const std::string& key, const std::string& reason) {
  std::string shown =
      Has(key) ? state_->object[key].dump(-1, ' ', /*ensure_ascii=*/true) : "left out";
  if (shown.size() > kLongestShown) shown = shown.substr(0, kLongestShown) + "...";
  state_->status.Update(InvalidArgument(state_->name, ": '", key, "' is ", shown, ", ", reason));
}

ModelSettings ModelSettings::Part(const std::string& name, const std::string& json) const {
  return ModelSettings(std::make_shared<State>(
      State{Text(state_->name, ", ", name), nlohmann::json::parse(json), state_->ignored}));
}

void ModelSettings::Fail(const absl::Status& error) { state_->status.Update(error); }

const absl::Status& ModelSettings::status() const { return state_->status; }

std::vector<std::string> ModelSettings::UnreadKeys() const {
  std::vector<std::string> unknown;
  for (const auto& [key, value] : state_->object.items()) {
    // Those that start with an underscore are transformers' own notes.
    if (!state_->read.contains(key) && !key.starts_with('_') && !value.is_null())
      unknown.push_back(Text("'", key, "'"));
  }
  return unknown;
}

absl::Status ModelSettings::Finish() const {
  SCULL_RETURN_IF_ERROR(status());
  const std::vector<std::string> unknown = UnreadKeys();
  if (unknown.empty()) return {};
  return absl::UnimplementedError(
      Text(state_->name, ": Scull does not know ", NameList(unknown, 10),
           ", which may change the model's results. If it does not, list it under "
           "model.ignore_settings, or in --ignore-settings"));
}

}  // namespace scull
