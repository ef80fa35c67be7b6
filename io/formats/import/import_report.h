// Wording that the lines of an import report share.
#pragma once

#include <string>
#include <vector>

namespace scull {

// "a, b, c and 4 more".
std::string FirstFew(std::vector<std::string> items);

}  // namespace scull
