// What Jinja calls tests: the names that may follow `is`.
#pragma once

#include <string>

#include "scull/io/data/chat/jinja/value.h"

namespace scull::jinja {

// `value is name(arguments)`. Refuses a name that it does not know.
bool Passes(const Value& value, const std::string& name, const Arguments& arguments);

}  // namespace scull::jinja
