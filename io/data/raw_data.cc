// The functions of raw_data.h that open files are in rows/open_data.cc, so that a program that only
// predicts from cells needs none of the formats' libraries.
#include "scull/io/data/raw_data.h"

#include <set>

#include "scull/io/data/rows/row_source.h"

namespace scull {
namespace {

RowSource TableOf(RowSource::Kind kind, const std::vector<RawRow>& rows) {
  std::set<std::string_view> names;
  for (const RawRow& row : rows) {
    for (const auto& [name, cell] : row) names.insert(names.end(), name);
  }
  std::vector<std::vector<std::string>> table(rows.size());
  for (size_t i = 0; i < rows.size(); ++i) {
    table[i].reserve(names.size());
    auto next = rows[i].begin();  // A row's names are in the same order.
    for (const std::string_view name : names)
      table[i].push_back(next != rows[i].end() && next->first == name ? (next++)->second : "");
  }
  return HeldRows(kind, {names.begin(), names.end()}, std::move(table));
}

// A list in braces would copy the source, with all of its rows.
RawData DataOf(RowSource source, FileSystem& files = FileSystem::Default()) {
  std::vector<RowSource> sources;
  sources.push_back(std::move(source));
  return RawData(Joined(std::move(sources), files));
}

}  // namespace

RawData RawData::FromRows(const std::vector<RawRow>& rows, FileSystem& files) {
  return DataOf(TableOf(RowSource::Kind::kRows, rows), files);
}

RawData RawData::FromRowsWithImages(const std::vector<RawRow>& rows, int64_t most_pixels) {
  RowSource source = TableOf(RowSource::Kind::kRowsWithImages, rows);
  source.most_pixels = most_pixels;
  return DataOf(std::move(source));
}

RawData RawData::FromImages(std::vector<std::string> images) {
  std::vector<std::vector<std::string>> rows(images.size());
  for (size_t i = 0; i < rows.size(); ++i) rows[i].push_back(std::move(images[i]));
  return DataOf(HeldRows(RowSource::Kind::kImageBytes, {kPathColumn}, std::move(rows)));
}

const std::vector<std::string>& RawData::columns() const { return rows_->columns; }
bool RawData::is_image_files() const {
  return rows_->sources[0]->kind == RowSource::Kind::kImagePaths;
}
int64_t RawData::row_count() const { return rows_->row_count; }
const std::vector<std::string>& RawData::notes() const { return rows_->notes; }
const CsvOptions& RawData::saved_as() const { return rows_->saved_as; }

absl::StatusOr<std::string> ColumnNamed(const RawData& data, const std::string& name) {
  const int column = data.row_set().column_index->Find(name);
  if (column >= 0) return data.columns()[column];
  if (const std::vector<int> items = data.row_set().column_index->FindItems(name); !items.empty()) {
    const std::string& first = data.columns()[items[0]];
    return first.substr(0, first.rfind('.'));
  }
  return NoColumn(*data.row_set().sources[0], data.columns(), name);
}

}  // namespace scull
