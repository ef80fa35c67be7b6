// Settings reads one object of a tokenizer.json, and remembers which keys it has been asked for, so
// that a setting which Scull does not know is refused and not passed over.
//
// All the code of this folder reports a fault by throwing. Tokenizer turns that into a status.
#pragma once

#include <optional>
#include <set>
#include <stdexcept>
#include <string>
#include <vector>

#include "nlohmann/json.hpp"
#include "scull/framework/status.h"

namespace scull::tokenizers {

template <typename... Pieces>
[[noreturn]] void Refuse(const Pieces&... pieces) {
  throw std::runtime_error(Text(pieces...));
}

// A token's id, which must be a whole number that an int32 holds.
int32_t IdIn(const nlohmann::json& value);

// A key whose value is null counts as missing.
class Settings {
 public:
  // `object` must outlive this.
  explicit Settings(const nlohmann::json& object, int depth = 0);

  bool Has(const std::string& key) const;
  const nlohmann::json& Raw(const std::string& key);
  template <typename T>
  T Get(const std::string& key) {
    const nlohmann::json& value = Raw(key);
    return Within(key, [&] { return value.get<T>(); });
  }
  template <typename T>
  T Get(const std::string& key, const T& usual) {
    return Has(key) ? Get<T>(key) : usual;
  }
  // A text of exactly one character.
  char32_t Character(const std::string& key);

  // Gives the object under `key` to `reader`, which must ask for all its keys. If there is none,
  // the result is empty.
  template <typename Result>
  Result Read(const std::string& key, Result (*reader)(Settings&)) {
    return Has(key) ? ReadObject(key, Raw(key), reader) : Result();
  }
  template <typename Result>
  Result ReadRequired(const std::string& key, Result (*reader)(Settings&)) {
    return ReadObject(key, Raw(key), reader);
  }
  // The same for each object of a list, which must be there.
  template <typename Result>
  std::vector<Result> ReadEach(const std::string& key, Result (*reader)(Settings&)) {
    std::vector<Result> results;
    if (!Raw(key).is_array()) Refuse("'", key, "' is not a list");
    for (const nlohmann::json& object : Raw(key))
      results.push_back(ReadObject(Text(key, "[", results.size(), "]"), object, reader));
    return results;
  }

  // For the keys that cannot change a result.
  void Ignore(const std::vector<std::string>& keys) { read_.insert(keys.begin(), keys.end()); }
  void RefuseUnread() const;
  [[noreturn]] void RefuseType() {
    Refuse("Scull does not know the type '", Get<std::string>("type"), "'");
  }

 private:
  // Puts the key before the message of any fault.
  static auto Within(const std::string& key, const auto& work) {
    try {
      return work();
    } catch (const std::exception& fault) {
      Refuse(key, ": ", fault.what());
    }
  }

  template <typename Result>
  Result ReadObject(const std::string& key, const nlohmann::json& object,
                    Result (*reader)(Settings&)) const {
    return Within(key, [&] {
      Settings inner(object, depth_ + 1);
      Result result = reader(inner);
      inner.RefuseUnread();
      return result;
    });
  }

  const nlohmann::json& object_;
  const int depth_;
  std::set<std::string> read_;
};

}  // namespace scull::tokenizers
