// Finds a CSV file's delimiter and its header, which may stand below a title. It tries each usual
// delimiter on the first records, and takes the one that splits them most evenly.
#pragma once

#include <string>
#include <vector>

#include "scull/io/data/rows/read_options.h"
#include "scull/io/data/tables/csv_parser.h"
#include "scull/io/data/tables/text_file.h"

namespace scull {

struct CsvHeader {
  CsvDialect dialect;
  // The columns' names. Some may be empty, but the last is not.
  std::vector<std::string> names;
  // Where the rows start.
  uint64_t rows_offset = 0;
  int64_t rows_line = 0;
  // How many records with text stand above the header.
  int64_t title_lines = 0;
};

absl::StatusOr<CsvHeader> ReadCsvHeader(const TextFile& file, const RawDataOptions& options);

}  // namespace scull
