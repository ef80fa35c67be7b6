// A SettledNet is a sorted net in which each weight has its use: it trains, is frozen, or is a
// statistic or a constant. SettleWeights (weight_uses.h) makes it, and it does not change after
// that.
#pragma once

#include "scull/io/formats/import/import_report.h"
#include "scull/io/formats/import/net.h"

namespace scull {

// Larger constants are kept with the weights, and so out of the saved program.
inline constexpr int64_t kLargestInProgram = 4096;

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
  // The weights that are statistics, frozen or not.
  std::set<std::string> statistics;
  // Weights of the file that were dropped because an earlier call of their layer has an equal one.
  std::set<std::string> repeats;
  // For each layer that multiplies by learned weights, by its output: the data that it reads.
  std::map<std::string, std::string> layer_inputs;
};

}  // namespace scull
