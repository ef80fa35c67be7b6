// Turns values into text, byte for byte as Python does. A value whose text in Python would hold an
// address or a class's name, such as a generator, is refused.
#pragma once

#include <optional>
#include <string>

#include "scull/io/data/chat/jinja/value.h"

namespace scull::jinja {

// Python's str(), which is what {{ value }} prints.
std::string Printed(const Value& value);
// Python's repr(), which puts strings in quotes.
std::string Represented(const Value& value);

// The options of Python's json.dumps.
struct JsonStyle {
  bool is_ascii = false;
  bool sorts_keys = false;
  std::optional<std::string> indent;  // Without one, all is on one line.
  std::string after_item = ", ", after_key = ": ";
};
std::string AsJson(const Value& value, const JsonStyle& style);

// `format % values`, for the fields %s, %r, %d and %%.
std::string FormatWithPercent(const std::string& format, const Items& values);
// `format.format(...)`, for the fields {}, {0} and {name}.
std::string FormatWithBraces(const std::string& format, const Arguments& arguments);

}  // namespace scull::jinja
