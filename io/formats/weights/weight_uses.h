// Tells a net's parameters, statistics and constants apart.
#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "scull/io/formats/import/import_options.h"
#include "scull/io/formats/weights/settled_net.h"

namespace scull {

// Undoes what the exporter did to equal, shared and zero weights, works out each weight's use, and
// applies the options.
absl::StatusOr<SettledNet> SettleWeights(Net net, const ImportOptions& options);

// Refuses quantised weights among `needed` that the options have not frozen. No gradient reaches
// them, so training would leave them as they are without saying so.
absl::Status CheckQuantizedAreFrozen(const SettledNet& model, const std::set<std::string>& needed);

// As ImportedModel::ParametersIn.
Strings ParametersIn(const SettledNet& model, const TensorMap& state);

}  // namespace scull
