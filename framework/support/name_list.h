// Internal. Lists of names in messages.
#pragma once

#include <string>
#include <vector>

#include "scull/framework/status.h"

namespace scull {

// "a, b, c and 7 more".
inline std::string NameList(const std::vector<std::string>& names, size_t most_shown = 8) {
  std::string text;
  for (size_t i = 0; i < names.size(); ++i) {
    if (i == most_shown) return Text(text, " and ", names.size() - i, " more");
    text += Text(i == 0 ? "" : ", ", names[i]);
  }
  return text;
}

}  // namespace scull
