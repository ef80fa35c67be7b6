// These are the steps of SettleWeights (weight_uses.h), in their order. They are in
// weight_biases.cc, weight_ties.cc and weight_flow.cc.
#pragma once

#include <map>
#include <set>
#include <string>

#include "scull/io/formats/import/import_options.h"
#include "scull/io/formats/import/net.h"
#include "scull/io/formats/weights/settled_net.h"

namespace scull {

// Puts back each bias that the exporter's records show to have been dropped, unless the options
// list the parameters and leave it out. A note names the layers that still have no bias.
void RestoreBiases(Net& net, const ImportOptions& options);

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

// Fills in `weights`, `statistics` and `layer_inputs` from the net.
void FindUses(SettledNet& settled);

}  // namespace scull
