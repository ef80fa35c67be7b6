#include "scull/io/data/tokenizers/settings.h"

#include "scull/io/data/text/unicode.h"

namespace scull::tokenizers {

int32_t IdIn(const nlohmann::json& value) {
  if (!value.is_number_unsigned() || value.get<uint64_t>() > INT32_MAX)
    Refuse("an id is not a whole number from 0 to ", INT32_MAX);
  return value.get<int32_t>();
}

Settings::Settings(const nlohmann::json& object, int depth) : object_(object), depth_(depth) {
  constexpr int kMostDepth = 16;
  if (!object.is_object()) Refuse("expected an object, not a JSON ", object.type_name());
  if (depth > kMostDepth) Refuse("objects are nested more than ", kMostDepth, " deep");
}

bool Settings::Has(const std::string& key) const {
  return object_.contains(key) && !object_[key].is_null();
}

const nlohmann::json& Settings::Raw(const std::string& key) {
  if (!Has(key)) Refuse("'", key, "' is missing");
  read_.insert(key);
  return object_[key];
}

char32_t Settings::Character(const std::string& key) {
  const std::u32string points = CodePoints(Get<std::string>(key));
  if (points.size() != 1) Refuse("'", key, "' is not one character");
  return points[0];
}

void Settings::RefuseUnread() const {
  for (const auto& [key, value] : object_.items()) {
    if (!value.is_null() && !read_.contains(key))
      Refuse("Scull does not know the setting '", key, "'");
  }
}

}  // namespace scull::tokenizers
