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

std::shared_ptr<RowSet> Joined(std::vector<RowSource> sources, FileSystem& files) {
  auto data = std::make_shared<RowSet>();
  data->files = &files;
  for (RowSource& source : sources) {
    source.column_index = std::make_shared<const ColumnIndex>(source.columns);
    if (data->sources.empty()) {
      data->columns = source.columns;
      data->column_index = source.column_index;
    } else if (source.kind == RowSource::Kind::kJsonLines) {
      const size_t known = data->columns.size();
      for (const std::string& name : source.columns) {
        if (data->column_index->Find(name) < 0) data->columns.push_back(name);
      }
      if (data->columns.size() > known)
        data->column_index = std::make_shared<const ColumnIndex>(data->columns);
    }
    data->notes.insert(data->notes.end(), source.notes.begin(), source.notes.end());
    for (size_t i = 0; i < source.block_rows.size(); ++i) {
      data->blocks.push_back({data->sources.size(), i, data->row_count, source.block_rows[i]});
      data->row_count += source.block_rows[i];
    }
    data->sources.push_back(std::make_shared<const RowSource>(std::move(source)));
  }
  return data;
}

absl::Status NoColumn(const RowSource& source, const std::vector<std::string>& columns,
                      const std::string& name) {
  std::string hint = DidYouMean(name, columns);
  if (!hint.ends_with('?') && !columns.empty()) {
    // No name is close, so the message shows what the file does have.
    constexpr size_t kMostShown = 8;
    std::vector<std::string> shown(columns.size());
    for (size_t i = 0; i < std::min(kMostShown, columns.size()); ++i) shown[i] = Quoted(columns[i]);
    hint = Text("; it has ", NameList(shown, kMostShown), source.header_advice);
  }
  return InvalidArgument(source.path.empty() ? "the data" : source.path, " has no column ",
                         Quoted(name), hint);
}

}  // namespace scull
