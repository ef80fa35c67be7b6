#include "scull/io/data/splits/row_keys.h"

#include <unordered_map>

#include "scull/io/data/columns/spellings.h"
#include "scull/io/data/rows/column_reader.h"

namespace scull {
namespace {

// Rows whose key is empty do not share it.
absl::StatusOr<RowKeys> ReadKeys(const RawData& data, const std::string& column,
                                 const std::function<std::string(std::string_view)>& key_of) {
  RowKeys keys;
  std::unordered_map<std::string, size_t> numbers;
  SCULL_ASSIGN_OR_RETURN(const ColumnReader reader, ColumnReader::Of(data, {column}));
  SCULL_RETURN_IF_ERROR(reader.ReadAll([&](const RowView& row) {
    const std::string key = key_of(row.cells[0]);
    const size_t next = keys.names.size();
    const size_t number = key.empty() ? next : numbers.try_emplace(key, next).first->second;
    if (number == next) keys.names.push_back(key);
    keys.of_row.push_back(number);
    return absl::OkStatus();
  }));
  return keys;
}

}  // namespace

std::string ClassOf(const Column& label, std::string_view cell) {
  if (!label.merges_spellings) return CategoryOf(cell);
  const std::string spelling = SpellingOf(cell);
  const std::optional<bool> truth = TruthOf(spelling);
  return truth ? Text(*truth) : spelling;
}

absl::StatusOr<std::vector<RowKeys>> ReadClasses(const RawData& data,
                                                 const std::vector<Column>& labels) {
  std::vector<RowKeys> classes;
  for (const Column& label : labels) {
    if (label.type != ColumnType::kCategory) continue;
    const auto class_of = [&](std::string_view cell) { return ClassOf(label, cell); };
    SCULL_ASSIGN_OR_RETURN(classes.emplace_back(), ReadKeys(data, label.name, class_of));
  }
  return classes;
}

absl::StatusOr<RowKeys> ReadGroups(const RawData& data, const std::string& column) {
  return ReadKeys(data, column, SpellingOf);
}

}  // namespace scull
