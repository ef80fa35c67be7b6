// Tells a net's parameters, statistics and constants apart.
#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "scull/io/formats/import/net.h"
#include "scull/io/formats/imported_model.h"

namespace scull {

// Larger constants are kept with the weights, and so out of the saved program.
inline constexpr int64_t kLargestInProgram = 4096;

// A sorted net whose weights have their uses.
struct SettledNet {
  // Null unless `name` is a float weight that something reads.
  const ImportedWeight* Find(const std::string& name) const {
    const auto found = index.find(name);
    return found == index.end() ? nullptr : &weights[found->second];
  }

  Net net;
  std::vector<ImportedWeight> weights;
  // The place in `weights` of each float.
  std::map<std::string, size_t> index;
  // Those that are statistics, frozen or not.
  std::set<std::string> statistics;
  // Weights of the file that gave way to the equal one of an earlier call of their layer.
  std::set<std::string> repeats;
  // For each layer that multiplies by learned weights, by its output: the data that it reads.
  std::map<std::string, std::string> layer_inputs;
};

// Undoes what the exporter did to equal, shared and zero weights, works out each weight's use, and
// applies the options.
absl::StatusOr<SettledNet> SettleWeights(Net net, const ImportOptions& options);

// Refuses quantised weights among `needed` that the options have not frozen. No gradient reaches
// them, so training would leave them as they are without saying so.
absl::Status CheckQuantizedAreFrozen(const SettledNet& model, const std::set<std::string>& needed);

// As ImportedModel::ParametersIn.
Strings ParametersIn(const SettledNet& model, const TensorMap& state);

}  // namespace scull
