// Reads and writes a cell that lists tags, such as cat;dog or ['cat', 'dog'].
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace scull {

// The items of a flat list in brackets, as JSON, Python, NumPy and PostgreSQL write it. They may be
// in either kind of quotation marks, or in none. No value if the cell is not such a list.
std::optional<std::vector<std::string>> ParseList(std::string_view cell);

// A cell's tags in their order, each as CategoryOf gives it, and none empty. They are the items of
// a list in brackets, or else what lies between separators. With an empty `separator`, a cell that
// is no list is one tag. A cell such as NA has none.
std::vector<std::string> SplitTags(std::string_view cell, std::string_view separator);

// A cell that SplitTags reads as these tags. It is a JSON list if the separator cannot do that.
std::string JoinTags(const std::vector<std::string>& tags, std::string_view separator);

}  // namespace scull
