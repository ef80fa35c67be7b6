// Reads JSON into the values that a template computes with.
#pragma once

#include <string_view>

#include "scull/io/data/chat/jinja/value.h"

namespace scull::chat {

// Keys keep their order, and 1.0 stays a float, as in Python. Throws a jinja::Refusal.
jinja::Value ValueOfJson(std::string_view json);

}  // namespace scull::chat
