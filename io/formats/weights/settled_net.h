#pragma once

#include "scull/io/formats/import/import_report.h"
#include "scull/io/formats/import/net.h"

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

}  // namespace scull
