#include "scull/estimator/serving/routes/json_body.h"

#include <cmath>

#include "scull/io/data/columns/cells.h"

namespace scull::serving {

absl::Status CheckJsonSize(std::string_view text) {
  constexpr int64_t kDeepest = 32, kMostValues = int64_t{1} << 22;
  int64_t depth = 0, values = 0;
  bool is_in_string = false;
  for (size_t at = 0; at < text.size(); ++at) {
    const char c = text[at];
    if (c == '"') is_in_string = !is_in_string;
    if (is_in_string) {
      if (c == '\\') ++at;
      continue;
    }
    const bool opens = c == '[' || c == '{';
    if (c == ']' || c == '}') --depth;
    if (opens && ++depth > kDeepest)
      return InvalidArgument("the JSON nests deeper than ", kDeepest);
    if ((opens || c == ',' || c == ':') && ++values > kMostValues) {
      return absl::ResourceExhaustedError(
          Text("the JSON has over ", kMostValues,
               " values; send fewer rows, or tensors as binary data"));
    }
  }
  return {};
}

absl::StatusOr<Json> ParseObject(std::string_view text) {
  SCULL_RETURN_IF_ERROR(CheckJsonSize(text));
  try {
    Json parsed = Json::parse(text);
    if (parsed.is_object()) return parsed;
    return InvalidArgument("the body must be a JSON object");
  } catch (const Json::exception& error) {
    const std::string_view what = error.what();
    const std::string_view cause = what.substr(what.find("] ") + 2);
    return InvalidArgument("the body is not JSON: ", cause.substr(0, cause.find("; last read")));
  }
}

Members::Members(const Json& object, std::string place)
    : object_(object), place_(std::move(place)) {
  if (!object.is_object()) status_ = Fault("expected an object");
}

const Json* Members::Any(const std::string& key) {
  asked_.push_back(key);
  const auto found = object_.find(key);
  return found == object_.end() || found->is_null() ? nullptr : &*found;
}

const Json* Members::Checked(const std::string& key, bool (Json::*is_right)() const noexcept,
                             const char* expected) {
  const Json* value = Any(key);
  if (value == nullptr || (value->*is_right)()) return value;
  status_.Update(Fault(Text("'", key, "' is ", Quoted(Dump(*value)), ", expected ", expected)));
  return nullptr;
}

std::optional<std::string> Members::String(const std::string& key) {
  const Json* value = Checked(key, &Json::is_string, "a string");
  return value == nullptr ? std::nullopt : std::optional(value->get<std::string>());
}

std::optional<int64_t> Members::Integer(const std::string& key) {
  const Json* value = Checked(key, &Json::is_number_integer, "a whole number");
  if (value == nullptr) return std::nullopt;
  if (!value->is_number_unsigned() || std::in_range<int64_t>(value->get<uint64_t>()))
    return value->get<int64_t>();
  status_.Update(Fault(Text("'", key, "' is too large")));
  return std::nullopt;
}

std::optional<double> Members::Number(const std::string& key) {
  const Json* value = Checked(key, &Json::is_number, "a number");
  return value == nullptr ? std::nullopt : std::optional(value->get<double>());
}

std::optional<bool> Members::Flag(const std::string& key) {
  const Json* value = Checked(key, &Json::is_boolean, "true or false");
  return value == nullptr ? std::nullopt : std::optional(value->get<bool>());
}

const Json& Members::List(const std::string& key) {
  static const Json empty = Json::array();
  const Json* value = Checked(key, &Json::is_array, "a list");
  return value == nullptr ? empty : *value;
}

const Json& Members::Object(const std::string& key) {
  static const Json empty = Json::object();
  const Json* value = Checked(key, &Json::is_object, "an object");
  return value == nullptr ? empty : *value;
}

void Members::RefuseUnless(const std::string& key, const std::vector<Json>& harmless) {
  const Json* value = Any(key);
  if (value != nullptr && std::ranges::count(harmless, *value) == 0)
    status_.Update(Fault(Text("'", key, "' is not supported; leave it out")));
}

absl::Status Members::Finish() const {
  SCULL_RETURN_IF_ERROR(status_);
  for (const auto& [key, value] : object_.items()) {
    constexpr size_t kLongestMatched = 100;
    if (!value.is_null() && std::ranges::count(asked_, key) == 0)
      return Fault(Text("the key ", Quoted(key), " is unknown",
                        DidYouMean(key.substr(0, kLongestMatched), asked_)));
  }
  return {};
}

absl::Status Members::Fault(const std::string& message) const {
  return InvalidArgument(place_, place_.empty() ? "" : ": ", message);
}

std::string Dump(const Json& value) {
  return value.dump(-1, ' ', false, Json::error_handler_t::replace);
}

std::string JsonElements(const Tensor& tensor, int64_t begin, int64_t end) {
  std::string text = "[";
  VisitDType(tensor.dtype(), [&]<typename T>(T) {
    for (const T value : tensor.data<T>().subspan(begin, end - begin)) {
      if constexpr (std::is_same_v<T, bool>) {
        text += value ? "true" : "false";
      } else {
        // The plus widens a byte to a number, and a 16-bit float to float32.
        text += std::isfinite(+value) ? Text(+value) : "null";
      }
      text += ',';
    }
  });
  if (end > begin) text.pop_back();
  return text + "]";
}

std::string WarningsMember(const std::vector<std::string>& notes) {
  Json warnings = Json::array();
  for (const std::string& note : notes) warnings.push_back("the model gets " + note);
  return notes.empty() ? "" : R"(,"warnings":)" + Dump(warnings);
}

}  // namespace scull::serving
