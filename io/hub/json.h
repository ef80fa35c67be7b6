// Reads JSON that a server wrote, in bounded memory and without exceptions.
#pragma once

#include <algorithm>
#include <cstdint>
#include <string>
#include <string_view>

#include "nlohmann/json.hpp"

namespace scull::hub {

using Json = nlohmann::json;

// Null if `text` is not JSON. A tiny value takes far more memory than text, so it is also null if
// there may be over a million of them.
inline Json ParseJson(std::string_view text) {
  constexpr int64_t kMostValues = 1'000'000;
  const auto precedes_value = [](char c) { return c == ',' || c == '[' || c == '{'; };
  if (std::ranges::count_if(text, precedes_value) > kMostValues) return nullptr;
  Json parsed = Json::parse(text, nullptr, /*allow_exceptions=*/false);
  if (parsed.is_discarded()) return nullptr;
  return parsed;
}

// Null if `object` is not an object, or lacks the key.
inline const Json& Member(const Json& object, const char* key) {
  static const Json null;
  const auto found = object.find(key);
  return found == object.end() ? null : *found;
}

// Empty if `value` is not a string.
inline std::string StringOf(const Json& value) {
  return value.is_string() ? value.get<std::string>() : "";
}

}  // namespace scull::hub
