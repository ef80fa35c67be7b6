// Undoes what exporters do to weights that are equal or shared.
//
// Exporters store equal tensors once, so the layers of an untrained model seem to share weights.
// They also store a transposed copy of a weight for each use, so shared weights seem separate.
#pragma once

#include <map>
#include <set>
#include <string>

#include "scull/io/formats/import/import_options.h"
#include "scull/io/formats/import/net.h"

namespace scull {

struct Ties {
  // For each weight that was split off, the one that the file stores.
  std::map<std::string, std::string> originals;
  // The copies that an `untie` pattern asked for, and those made because the tensor looked merged.
  std::set<std::string> requested, inferred;
  // Weights that were dropped because an earlier call of their layer has an equal one.
  std::set<std::string> repeats;
};

// Splits and ties the net's weights, and says what it did. A weight that the options list as a
// parameter is never tied to another.
absl::StatusOr<Ties> SettleTies(Net& net, const ImportOptions& options);

}  // namespace scull
