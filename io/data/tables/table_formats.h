// The reader of each format of tables. Each reads the whole file, to check it and to divide its
// rows into blocks.
#pragma once

#include "scull/io/data/rows/row_source.h"
#include "scull/io/data/tables/table_file.h"
#include "scull/io/data/tables/text_file.h"

namespace scull {

// Whether a text that nothing else marks is CoNLL and not CSV. It is not if the options describe a
// CSV file.
absl::StatusOr<bool> HoldsConll(const TextFile& file, const RawDataOptions& options);

absl::StatusOr<RowSource> OpenCsv(const TextFile& file, const RawDataOptions& options);
absl::StatusOr<RowSource> OpenConll(const TextFile& file, const RawDataOptions& options);
absl::StatusOr<RowSource> OpenJsonLines(const TableFile& file, const RawDataOptions& options);
// In workbooks/.
absl::StatusOr<RowSource> OpenWorkbook(const TableFile& file, const RawDataOptions& options);
// In parquet/.
absl::StatusOr<RowSource> OpenParquet(const TableFile& file);

// Those two write their table into the spool as UTF-8 with commas, one record for each row, and
// open that with one of these.

// A sheet may have titles and notes, as any CSV file may, and its rows may be of any length.
// `has_fractions` marks the columns in which the reader itself wrote a decimal point.
absl::StatusOr<RowSource> OpenSheetCsv(const TableFile& file, const RawDataOptions& options,
                                       const std::vector<bool>& has_fractions);
// The first record is the header, and each of the others is a row, even if it is blank.
absl::StatusOr<RowSource> OpenExactCsv(const TableFile& file);

}  // namespace scull
