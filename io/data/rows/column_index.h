// A ColumnIndex finds columns by name as FindColumn does, but in constant time, so that opening a
// wide table takes time in proportion to its columns.
#pragma once

#include <mutex>
#include <string>
#include <unordered_map>
#include <vector>

namespace scull {

// Thread-safe.
class ColumnIndex {
 public:
  explicit ColumnIndex(const std::vector<std::string>& columns);

  // The place of the column, or -1.
  int Find(const std::string& name) const;
  // The places of NAME.0, NAME.1 and so on, which hold a list of JSON Lines or Parquet.
  std::vector<int> FindItems(const std::string& name) const;

 private:
  std::unordered_map<std::string, int> by_name_;
  // Made when it is first needed, since most names match exactly. A folded name that several
  // columns share has the place -1.
  mutable std::unordered_map<std::string, int> by_folded_name_;
  mutable std::once_flag folding_;
};

}  // namespace scull
