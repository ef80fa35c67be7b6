// NamesOf lists the names in a container, mostly for DidYouMean and NameList.
#pragma once

#include <string>
#include <vector>

namespace scull {

// The keys of a map, or else the member `name` of each item.
template <typename Items>
std::vector<std::string> NamesOf(const Items& items) {
  std::vector<std::string> names;
  for (const auto& item : items) {
    if constexpr (requires { item.first; }) {
      names.push_back(item.first);
    } else {
      names.push_back(item.name);
    }
  }
  return names;
}

}  // namespace scull
