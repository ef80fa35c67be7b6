// Numbers the classes and the groups of a table's rows, so that a split can be chosen in memory.
#pragma once

#include <string>
#include <vector>

#include "scull/io/data/columns/column.h"
#include "scull/io/data/raw_data.h"

namespace scull {

// The different values of one column, numbered in the order in which they first appear.
struct RowKeys {
  std::vector<std::string> names;
  std::vector<size_t> of_row;
};

// Equal for the cells of a label that are one class.
std::string ClassOf(const Column& label, std::string_view cell);

// The classes of each label that has any.
absl::StatusOr<std::vector<RowKeys>> ReadClasses(const RawData& data,
                                                 const std::vector<Column>& labels);
// A row whose cell is empty is a group of its own, whose name is empty.
absl::StatusOr<RowKeys> ReadGroups(const RawData& data, const std::string& column);

}  // namespace scull
