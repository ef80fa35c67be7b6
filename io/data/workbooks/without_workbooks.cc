// Stands in for the reader of workbooks in a build with SCULL_WITH_WORKBOOKS off.
#include "scull/io/data/tables/table_formats.h"

namespace scull {

absl::StatusOr<RowSource> OpenWorkbook(const TableFile& file, const RawDataOptions&) {
  return absl::UnimplementedError(Text(file.name,
                                       " is a workbook, and this Scull was built with "
                                       "SCULL_WITH_WORKBOOKS=OFF; save the table as CSV"));
}

}  // namespace scull
