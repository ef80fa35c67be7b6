#include "scull/io/data/rows/column_reader.h"

#include <cmath>
#include <limits>
#include <numeric>

#include "scull/io/bytes/errors.h"
#include "scull/io/data/columns/tag_lists.h"

namespace scull {
namespace {

// A RowView may lack the path column, so the path is looked up again in the source.
std::string PathOfImage(const RowSource& source, int64_t wanted_line) {
  std::string path;
  // The error only ends the search.
  source
      .read(0,
            [&](int64_t line, Cells cells) {
              path = cells[0];
              return line == wanted_line ? absl::CancelledError() : absl::OkStatus();
            })
      .IgnoreError();
  return path;
}

// The items up to the last that is filled, so that each keeps its place. An empty text if none is.
std::string ListOf(Cells cells, const std::vector<int>& places) {
  std::vector<std::string> items;
  items.reserve(places.size());
  for (const int place : places) items.emplace_back(cells[place]);
  while (!items.empty() && items.back().empty()) items.pop_back();
  return items.empty() ? "" : JoinTags(items, "");
}

}  // namespace

std::string RowView::Where() const {
  if (source->kind == RowSource::Kind::kImagePaths) return PathOfImage(*source, line);
  return source->path.empty() ? Text("row ", line) : Text(source->path, ":", line);
}

std::string RowView::Where(size_t column) const {
  if (source->kind == RowSource::Kind::kImagePaths || positions[column] < 0) return Where();
  return Text(Where(), ": column ", Quoted(source->columns[positions[column]]));
}

DecimalMark RowView::Mark(size_t column) const {
  return source->marks.empty() ? DecimalMark::kPoint : source->marks[positions[column]];
}

absl::StatusOr<double> RowView::Number(size_t column) const {
  const std::string_view cell = cells[column];
  if (const std::optional<double> number = ParseNumber(cell, Mark(column))) {
    if (std::abs(*number) <= std::numeric_limits<float>::max()) return *number;
    return Damaged(Where(column), ": ", Quoted(cell), " is too large for float32");
  }
  if (IsMissing(cell)) return std::numeric_limits<double>::quiet_NaN();
  if (Mark(column) == DecimalMark::kUnsure && ParseNumber(cell, DecimalMark::kPoint)) {
    return Damaged(Where(column), ": ", Quoted(cell),
                   " may have decimals or thousands; set csv.decimal to '.' or ','");
  }
  return Damaged(Where(column), ": ", Quoted(cell), " is not a number",
                 Mark(column) == DecimalMark::kComma ? " with a decimal comma" : "");
}

absl::StatusOr<ColumnReader> ColumnReader::Of(RawData data,
                                              const std::vector<std::string>& columns) {
  ColumnReader reader(std::move(data));
  for (const auto& source : reader.data_.row_set().sources) {
    std::vector<int>& positions = reader.positions_.emplace_back();
    std::vector<JoinedList>& lists = reader.lists_.emplace_back();
    for (const std::string& name : columns) {
      if (name == kFolderColumn) SCULL_RETURN_IF_ERROR(source->label_fault);
      positions.push_back(source->column_index->Find(name));
      if (positions.back() >= 0) continue;
      if (std::vector<int> items = source->column_index->FindItems(name); !items.empty()) {
        positions.back() = items[0];
        lists.push_back({positions.size() - 1, std::move(items)});
        continue;
      }
      // JSON leaves empty values out, so a key may be in only some of the files.
      if (source->kind != RowSource::Kind::kJsonLines || !ColumnNamed(reader.data_, name).ok())
        return NoColumn(*source, source->columns, name);
    }
  }
  return reader;
}

ColumnReader ColumnReader::OfWholeRows(RawData data) {
  ColumnReader reader(std::move(data));
  for (const auto& source : reader.data_.row_set().sources) {
    std::vector<int>& positions = reader.positions_.emplace_back(source->columns.size());
    std::iota(positions.begin(), positions.end(), 0);
    reader.lists_.emplace_back();
  }
  return reader;
}

absl::Status ColumnReader::ReadBlock(size_t block, const Visitor& visit) const {
  const RowSet& data = data_.row_set();
  const auto& [source_number, index, first_row, rows] = data.blocks[block];
  if (rows == 0) return {};
  const RowSource& source = *data.sources[source_number];
  const std::vector<int>& positions = positions_[source_number];
  std::vector<std::string_view> picked(positions.size());
  const std::vector<JoinedList>& lists = lists_[source_number];
  std::vector<std::string> list_texts(lists.size());
  int64_t next = first_row;
  const int64_t end = first_row + source.block_rows[index];
  SCULL_RETURN_IF_ERROR(source.read(index, [&](int64_t line, Cells cells) -> absl::Status {
    const int64_t row = next++;
    if (row >= end || (!data.chosen.empty() && !data.chosen[row])) return {};
    for (size_t i = 0; i < picked.size(); ++i)
      picked[i] = positions[i] < 0 ? "" : cells[positions[i]];
    for (size_t i = 0; i < lists.size(); ++i) {
      list_texts[i] = ListOf(cells, lists[i].items);
      picked[lists[i].column] = list_texts[i];
    }
    return visit({&source, positions, picked, line, row});
  }));
  return next == end ? absl::OkStatus() : Damaged(source.path, " has changed while it was in use");
}

absl::Status ColumnReader::ReadAll(const Visitor& visit) const {
  for (size_t block = 0; block < data_.row_set().blocks.size(); ++block)
    SCULL_RETURN_IF_ERROR(ReadBlock(block, visit));
  return {};
}

absl::StatusOr<RawData> SelectRows(const RawData& data, const std::vector<std::string>& columns,
                                   const std::function<bool(const RowView& row)>& keeps) {
  SCULL_ASSIGN_OR_RETURN(const ColumnReader reader, ColumnReader::Of(data, columns));
  auto part = std::make_shared<RowSet>(data.row_set());
  part->chosen.clear();
  part->row_count = 0;
  for (size_t i = 0; i < part->blocks.size(); ++i) {
    RowSet::Block& block = part->blocks[i];
    part->chosen.resize(block.first_row + part->sources[block.source]->block_rows[block.index]);
    block.rows = 0;
    SCULL_RETURN_IF_ERROR(reader.ReadBlock(i, [&](const RowView& row) {
      part->chosen[row.index] = keeps(row);
      if (part->chosen[row.index]) ++block.rows;
      return absl::OkStatus();
    }));
    part->row_count += block.rows;
  }
  return RawData(std::move(part));
}

RawData OtherRows(const RawData& data, const RawData& part) {
  auto rest = std::make_shared<RowSet>(data.row_set());
  const RowSet& taken = part.row_set();
  rest->chosen.resize(taken.chosen.size(), true);
  for (size_t row = 0; row < taken.chosen.size(); ++row)
    rest->chosen[row] = rest->chosen[row] && !taken.chosen[row];
  for (size_t i = 0; i < rest->blocks.size(); ++i) rest->blocks[i].rows -= taken.blocks[i].rows;
  rest->row_count -= taken.row_count;
  return RawData(std::move(rest));
}

}  // namespace scull
