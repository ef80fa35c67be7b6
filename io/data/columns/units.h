// The units of measurement that people commonly write after a number, or above a column.
#pragma once

#include <string_view>

namespace scull {

// Whether the text is such as "kg", "Years", "km/h" or "%". Case and a plural do not matter.
bool IsKnownUnit(std::string_view text);

}  // namespace scull
