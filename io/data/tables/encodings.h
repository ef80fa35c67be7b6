// Turns the bytes of a text file into UTF-8. The library uchardet names an encoding that nobody has
// given, and iconv converts it.
#pragma once

#include <cstdint>
#include <string>

#include "scull/io/data/tables/table_file.h"

namespace scull {

inline constexpr char kUtf8[] = "UTF-8";

// What one pass over a file's bytes shows.
struct ByteSurvey {
  bool is_utf8 = true;
  bool has_nul = false;     // As UTF-16 has.
  bool has_escape = false;  // As ISO-2022-JP has, whose bytes are all ASCII.
};
absl::StatusOr<ByteSurvey> SurveyBytes(const TableFile& file);

// The likeliest encoding of a file that is not UTF-8, by a name that iconv knows.
absl::StatusOr<std::string> DetectEncoding(const TableFile& file);

// Converts the whole file into the spool. An error shows the first bytes that are not `encoding`.
absl::StatusOr<TableFile> ConvertedToUtf8(const TableFile& file, const std::string& encoding);

// The length of the longest start of `text`, which is UTF-8, that takes at most `size` bytes in
// `encoding`.
absl::StatusOr<size_t> LengthThatFits(std::string_view text, const std::string& encoding,
                                      size_t size);

}  // namespace scull
