// Filters: the names that may follow `|`.
#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "scull/io/data/chat/jinja/value.h"

namespace scull::jinja {

// `value | name(arguments)`. Refuses a name that it does not know.
Value ApplyFilter(const Value& value, const std::string& name, const Arguments& arguments);

struct FilterCall {
  Items Bind(const std::vector<std::string_view>& parameters, size_t required = 0) const {
    return arguments.Bind(name, parameters, required);
  }

  const Value& value;
  const std::string& name;
  const Arguments& arguments;
};
using Filters = std::map<std::string_view, Value (*)(const FilterCall&)>;

// list_filters.cc. Those that walk the items of their value; filters.cc has the others.
Filters ListFilters();

}  // namespace scull::jinja
