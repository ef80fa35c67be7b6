// Works out from the first records of a CSV file how it is laid out: its delimiter, its header, and
// where its rows start. Titles may stand above the header, and units or a rule below it.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "scull/io/data/tables/csv_parser.h"
#include "scull/io/data/tables/text_file.h"

namespace scull {

// Who wrote the CSV text. The last two are described in table_formats.h.
enum class CsvKind : uint8_t { kUsersFile, kSheet, kExact };

struct CsvHeader {
  CsvDialect dialect;
  // The names as the file spells them. Some may be empty, but the last is not.
  std::vector<std::string> spelled;
  // The same, with a number added to each name that an earlier column has.
  std::vector<std::string> names;
  // How many cells the header has, with those at its end that have no name.
  size_t full_width = 0;
  bool is_spaced = false;  // Whether a space follows each of its delimiters.
  TextPlace rows;          // Where the rows start.
  // Whether rows start with several words, as notes do.
  bool rows_start_with_words = false;
  std::vector<std::string> notes;
  // What to add to an error if the wrong line may have been taken for the header; otherwise empty.
  std::string advice;
};

absl::StatusOr<CsvHeader> ReadCsvHeader(const TextFile& file, CsvKind kind,
                                        const RawDataOptions& options);

}  // namespace scull
