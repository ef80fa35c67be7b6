#include "scull/io/data/chat/json_value.h"

#include <limits>
#include <map>

#include "nlohmann/json.hpp"
#include "scull/io/data/chat/jinja/budget.h"
#include "scull/io/data/chat/jinja/refusal.h"

namespace scull::chat {
namespace {

using jinja::Refuse, jinja::Value;

// Builds a value from the parser's events. The library's own tree would sort the keys.
class Builder : public nlohmann::json::json_sax_t {
 public:
  const Value& result() const { return result_; }

  bool null() override { return Add(Value()); }
  bool boolean(bool value) override { return Add(Value::Bool(value)); }
  bool string(std::string& text) override { return Add(Value::String(std::move(text))); }
  bool binary(binary_t& /*bytes*/) override { return false; }  // JSON text has none.

  bool number_integer(int64_t value) override { return Add(Value::Integer(value)); }
  bool number_unsigned(uint64_t value) override {
    if (value > std::numeric_limits<int64_t>::max()) RefuseInteger(Text(value));
    return number_integer(static_cast<int64_t>(value));
  }
  bool number_float(double value, const std::string& spelled) override {
    if (spelled.find_first_not_of("-0123456789") == std::string::npos) RefuseInteger(spelled);
    return Add(Value::Float(value));
  }

  bool start_array(size_t /*size*/) override { return Open(false); }
  bool start_object(size_t /*size*/) override { return Open(true); }
  bool end_array() override { return Close(Value::List(std::move(open_.back().items))); }
  bool end_object() override { return Close(Value::Dict(std::move(open_.back().entries))); }

  // A key that comes twice keeps its first place and its last value.
  bool key(std::string& key) override {
    Container& object = open_.back();
    const auto [place, is_new] = object.places.try_emplace(key, object.entries.size());
    if (is_new) object.entries.emplace_back(Value::String(key), Value());
    object.current = place->second;
    return true;
  }

  bool parse_error(size_t position, const std::string& /*last_token*/,
                   const nlohmann::json::exception& /*fault*/) override {
    Refuse("it is not valid JSON, at byte ", position);
  }

 private:
  struct Container {
    bool is_object = false;
    jinja::Items items;
    jinja::Entries entries;
    std::map<std::string, size_t> places;  // Of each key among the entries.
    size_t current = 0;                    // The place of the key that was read last.
  };

  [[noreturn]] static void RefuseInteger(const std::string& digits) {
    Refuse("the integer ", digits, " does not fit in 64 bits");
  }

  bool Open(bool is_object) {
    if (std::ssize(open_) == jinja::kMostNesting)
      Refuse("its JSON nests more than ", jinja::kMostNesting, " levels deep");
    open_.push_back({is_object});
    return true;
  }

  bool Close(Value value) {
    open_.pop_back();
    return Add(std::move(value));
  }

  bool Add(Value value) {
    if (open_.empty()) {
      result_ = std::move(value);
    } else if (Container& container = open_.back(); container.is_object) {
      container.entries[container.current].second = std::move(value);
    } else {
      container.items.push_back(std::move(value));
    }
    return true;
  }

  std::vector<Container> open_;
  Value result_;
};

}  // namespace

Value ValueOfJson(std::string_view json) {
  if (json.size() > jinja::kMostTextBytes)
    Refuse("it has ", json.size(), " bytes, and may have ", jinja::kMostTextBytes);
  Builder builder;
  nlohmann::json::sax_parse(json, &builder);
  return builder.result();
}

}  // namespace scull::chat
