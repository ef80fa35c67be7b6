// `a.b` and `a['b']`. In Jinja both look for a method and for an item, in opposite orders, and give
// an undefined value if there is neither. Both refuse an `a` that is itself undefined.
#pragma once

#include <string>

#include "scull/io/data/chat/jinja/value.h"

namespace scull::jinja {

Value AttributeOf(const Value& value, const std::string& name);
Value ItemOf(const Value& value, const Value& key);

// Follows a path such as "function.name" or "calls.0", as the `attribute` of a filter does. With a
// path that is not given, it is `value` itself.
Value AtPath(const Value& value, const Value& path);

}  // namespace scull::jinja
