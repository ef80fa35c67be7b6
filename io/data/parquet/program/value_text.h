// Writes one of Arrow's values as the text that a CSV file would have for it.
#pragma once

#include <arrow/array.h>

#include <cstdint>
#include <string>

namespace scull {

// The value must not be null, nor a list, struct or map. A float has the fewest digits that read
// back as it, and NaN is empty. Dates and times are in ISO form, in the column's own time zone.
// Bytes that are not text are in hexadecimal.
std::string ValueText(const arrow::Array& array, int64_t row);

}  // namespace scull
