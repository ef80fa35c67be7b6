// A workbook stores dates and times as numbers, and only a cell's number format tells them apart.
// These functions write such a number as the text that a CSV file would have for it.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace scull {

// What matters of a number format.
struct NumberFormat {
  enum class Kind : uint8_t { kNumber, kDate, kDateAndTime, kTime };

  Kind kind = Kind::kNumber;
  // A format such as 00000 keeps a code's leading zeros.
  int least_digits = 0;
};

// One of the formats that every workbook has without defining it.
NumberFormat BuiltInFormat(int64_t id);
// A format such as "dd/mm/yyyy" or "#,##0.00".
NumberFormat FormatOfCode(std::string_view code);

// A number keeps all its digits, however few the format shows. Dates and times are in ISO form,
// such as 2024-01-31 13:45:00. A workbook counts days from the start of either 1900 or 1904.
std::string NumberAsText(double value, NumberFormat format, bool counts_from_1904);

}  // namespace scull
