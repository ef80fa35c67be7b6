// ConfigureTrainer makes a Trainer from a config, for a caller who holds the data and so brings
// each batch.
#pragma once

#include <string>
#include <vector>

#include "scull/estimator/trainer.h"

namespace scull {

struct ConfiguredTrainer {
  Trainer trainer;
  // What its exports carry.
  ModelInfo info;
  // Doubts about the config and the example.
  std::vector<std::string> warnings;
};

// `path` and `overrides` are as in LoadJob. `example` takes the place of the config's data. No
// model directory is read or written.
absl::StatusOr<ConfiguredTrainer> ConfigureTrainer(const std::string& path,
                                                   const std::vector<std::string>& overrides,
                                                   const TensorMap& example);

}  // namespace scull
