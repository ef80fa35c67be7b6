// Parses a template's source into statements.
#pragma once

#include <string_view>

#include "scull/io/data/chat/jinja/parsing/syntax.h"

namespace scull::jinja {

// Refuses faulty syntax and unknown tags. The names of filters, tests and methods are looked up
// only when they are evaluated, so an unknown one does no harm in a branch that is never taken.
Block Parse(std::string_view source);

}  // namespace scull::jinja
