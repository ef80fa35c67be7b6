// Writes text as a cell of a CSV file.
#pragma once

#include <cmath>
#include <string>

#include "absl/strings/numbers.h"
#include "absl/strings/str_replace.h"
#include "scull/framework/status.h"

namespace scull {

inline std::string CsvCell(const std::string& text) {
  if (text.find_first_of(",\"\r\n") == std::string::npos) return text;
  return Text('"', absl::StrReplaceAll(text, {{"\"", "\"\""}}), '"');
}

// A leading apostrophe keeps a spreadsheet from running the text as a formula.
inline std::string CsvText(const std::string& text) {
  double number = 0;
  const bool is_number = absl::SimpleAtod(text, &number) && std::isfinite(number);
  return CsvCell(text.find_first_of("=+-@\t\r") == 0 && !is_number ? "'" + text : text);
}

}  // namespace scull
