// The methods of strings, dicts and lists.
#pragma once

#include <optional>
#include <string>

#include "scull/io/data/chat/jinja/value.h"

namespace scull::jinja {

// `receiver.name` as a function, or nothing if Python has no such method. One that Python has and
// Scull lacks refuses when it is called. One that would change its receiver is undefined, as it is
// in the sandbox that transformers uses.
std::optional<Value> MethodOf(const Value& receiver, const std::string& name);

}  // namespace scull::jinja
