#include "scull/io/data/rows/column_index.h"

#include "scull/io/data/columns/cells.h"

namespace scull {

ColumnIndex::ColumnIndex(const std::vector<std::string>& columns) {
  for (size_t i = 0; i < columns.size(); ++i) by_name_.emplace(columns[i], static_cast<int>(i));
}

int ColumnIndex::Find(const std::string& name) const {
  if (const auto exact = by_name_.find(name); exact != by_name_.end()) return exact->second;
  std::call_once(folding_, [this] {
    for (const auto& [column, place] : by_name_) {
      const auto [entry, is_new] = by_folded_name_.emplace(FoldedName(column), place);
      if (!is_new) entry->second = -1;
    }
  });
  const auto folded = by_folded_name_.find(FoldedName(name));
  return folded == by_folded_name_.end() ? -1 : folded->second;
}

std::vector<int> ColumnIndex::FindItems(const std::string& name) const {
  std::vector<int> places;
  while (true) {
    const int place = Find(name + "." + std::to_string(places.size()));
    if (place < 0) return places;
    places.push_back(place);
  }
}

}  // namespace scull
