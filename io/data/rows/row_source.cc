#include "scull/io/data/rows/row_source.h"

namespace scull {

RowSource HeldRows(RowSource::Kind kind, std::vector<std::string> columns,
                   std::vector<std::vector<std::string>> rows) {
  RowSource source{.kind = kind, .columns = std::move(columns), .block_rows = {std::ssize(rows)}};
  source.read = [rows = std::move(rows)](size_t, const RowVisitor& visit) -> absl::Status {
    int64_t line = 0;
    for (const std::vector<std::string>& row : rows)
      SCULL_RETURN_IF_ERROR(visit(++line, std::vector<std::string_view>(row.begin(), row.end())));
    return {};
  };
  return source;
}

absl::Status NoColumn(const RowSource& source, const std::vector<std::string>& columns,
                      const std::string& name) {
  const bool has_no_header =
      source.kind == RowSource::Kind::kCsv && ParseNumber(columns[0], DecimalMark::kUnsure);
  return InvalidArgument(source.path.empty() ? "the data" : source.path, " has no column ",
                         Quoted(name), DidYouMean(name, columns),
                         has_no_header ? "; its first line must name the columns" : "");
}

}  // namespace scull
