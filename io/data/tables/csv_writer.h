// Writes cells as CSV that a CsvParser reads back unchanged. The program that reads Parquet
// includes this too, so it uses nothing else of Scull.
#pragma once

#include <string>
#include <string_view>

namespace scull {

inline void AppendCsvCell(std::string_view cell, std::string& text) {
  if (cell.find_first_of(",\"\r\n") == std::string_view::npos) {
    text += cell;
    return;
  }
  text += '"';
  for (const char c : cell) text.append(c == '"' ? 2 : 1, c);
  text += '"';
}

}  // namespace scull
