// ONNX does not mark which of its tensors are parameters, so SettleWeights works that out. It
// restores dropped biases, undoes the merging and copying of weights, follows each weight to where
// it meets data (see weight_steps.h), and last applies the user's options. docs/reference/import.md
// lists the rules.
#pragma once

#include <set>
#include <string>

#include "scull/io/formats/import/import_options.h"
#include "scull/io/formats/weights/settled_net.h"

namespace scull {

// `net` must be sorted.
absl::StatusOr<SettledNet> SettleWeights(Net net, const ImportOptions& options);

// Refuses quantised weights among `needed` that the options have not frozen. No gradient reaches
// them, so training would leave them as they are without saying so.
absl::Status CheckQuantizedAreFrozen(const SettledNet& model, const std::set<std::string>& needed);

}  // namespace scull
