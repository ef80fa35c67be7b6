// Runs a parsed template.
#pragma once

#include <cstdint>
#include <map>
#include <string>

#include "scull/io/data/chat/jinja/parsing/syntax.h"

namespace scull::jinja {

using Variables = std::map<std::string, Value>;

// What the template prints. Beside `variables`, it can use the functions dict, namespace,
// raise_exception and range. budget.h says what a step is.
std::string Render(const Block& statements, const Variables& variables, int64_t most_steps);

}  // namespace scull::jinja
