#include "scull/io/data/rows/row_source.h"

#include <algorithm>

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

int FindColumn(const std::vector<std::string>& columns, const std::string& name) {
  auto found = std::ranges::find(columns, name);
  if (found == columns.end()) {
    const std::string folded = FoldedName(name);
    if (std::ranges::count(columns, folded, FoldedName) != 1) return -1;
    found = std::ranges::find(columns, folded, FoldedName);
  }
  return static_cast<int>(found - columns.begin());
}

}  // namespace scull
