// What strings, lists and dicts have in common: items that can be walked, counted and sliced.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "scull/io/data/chat/jinja/value.h"

namespace scull::jinja {

// What a `for` walks: a list's items, a string's characters or a dict's keys. An undefined value
// has none.
Items ItemsOf(const Value& value);
int64_t LengthOf(const Value& value);

// `value[start:stop:step]`, where a bound that is left out is none.
Value Slice(const Value& value, const Value& start, const Value& stop, const Value& step);

// A tuple of each key with its value.
Items PairsOf(const Entries& entries);
Value ListOfStrings(std::vector<std::string> texts);

}  // namespace scull::jinja
