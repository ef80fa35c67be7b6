// Internal. Tells a net's parameters, statistics and constants apart by what reads them.
#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "scull/io/formats/imported_model.h"
#include "scull/io/formats/net.h"

namespace scull {

// A sorted net whose weights have their uses.
struct SettledNet {
  // Null unless `name` is a float weight that something reads.
  const ImportedWeight* Find(const std::string& name) const {
    const auto found = index.find(name);
    return found == index.end() ? nullptr : &weights[found->second];
  }

  Net net;
  std::vector<ImportedWeight> weights;
  std::map<std::string, size_t> index;
  // Those that are statistics, frozen or not.
  std::set<std::string> statistics;
  // For each layer that multiplies by learned weights, by its output: the data that it reads.
  std::map<std::string, std::string> layer_inputs;
};

// Also separates the tensors that an exporter merged because they were equal.
absl::StatusOr<SettledNet> SettleWeights(Net net, const ImportOptions& options);

}  // namespace scull
