// A warm start gives a new model the weights that another run or tool saved, wherever their names
// and shapes fit.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "scull/estimator/trainer.h"

namespace scull {

struct WarmStart {
  // Any tensor file, a checkpoint among them; or a folder of checkpoints, a model directory, or an
  // export. Averaged weights are taken where a checkpoint has them.
  std::string from = {};
  // Patterns, as in MatchesPattern, over the model's names; each must match some. By default all.
  std::vector<std::string> match = {}, skip = {};
  // A name of the model's that starts with a key is looked up with the value in its place.
  std::map<std::string, std::string> rename = {};
};

// `unused` lists names of the file, and the others list names of the model.
struct WarmStartReport {
  std::vector<std::string> loaded;
  std::vector<std::string> skipped;    // By the patterns.
  std::vector<std::string> missing;    // From the file.
  std::vector<std::string> misshapen;  // Each with both shapes.
  std::vector<std::string> unused;     // The file's other weights.
};

// A line for each list that is not empty.
std::vector<std::string> Summary(const WarmStartReport& report);

// Sets parameters and running statistics, and leaves the optimizer and the step as they are.
// It is an error if less than half of what is not skipped can be loaded, counted in tensors
// or in elements. After any error the trainer is unchanged.
absl::StatusOr<WarmStartReport> ApplyWarmStart(const WarmStart& options, Trainer& trainer,
                                               FileSystem& files = FileSystem::Default());

// A checksum of the stored weights and of the options, but not of the file's path.
absl::StatusOr<std::string> WarmStartChecksum(const WarmStart& options, FileSystem& files);

}  // namespace scull
