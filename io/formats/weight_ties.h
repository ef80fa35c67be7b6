// Internal. Undoes what exporters do to weights that are equal or shared.
#pragma once

#include <map>
#include <string>

#include "scull/io/formats/net.h"

namespace scull {

// Separates the tensors that were merged for being equal, or that match a pattern, and ties a table
// to its transpose. Gives the original of each copy.
absl::StatusOr<std::map<std::string, std::string>> SettleTies(Net& net, const Strings& untie);

}  // namespace scull
