// Turns JSON objects into the cells of rows. A file of JSON Lines and a request to a server both go
// through these functions, so the same object gives the same row in each.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "scull/framework/status.h"

namespace scull {

// Each cell with its column's name, which for a nested value is a path such as "size.width" or
// "scores.0". Numbers keep their digits, and null is an empty cell. A name may come twice.
using JsonCells = std::vector<std::pair<std::string, std::string>>;

// `line` is one object. For `keeps_nested`, see RawDataOptions::keeps_nested_values.
absl::StatusOr<JsonCells> CellsOfJsonLine(std::string_view line, bool keeps_nested);

// `json` is {"KEY": [row, ...]}. A row that is a lone value, and not an object, has one cell, whose
// name is empty. More than `most_rows` is ResourceExhausted.
absl::StatusOr<std::vector<JsonCells>> CellsOfJsonRows(std::string_view json,
                                                       const std::string& key, int64_t most_rows);

}  // namespace scull
