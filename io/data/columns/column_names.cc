#include "scull/io/data/columns/column_names.h"

#include <algorithm>

#include "scull/io/data/columns/cells.h"

namespace scull {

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
