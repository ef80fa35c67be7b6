// This takes the place of configured_trainer.cc in a build with SCULL_WITH_C_CONFIGS off.
#include "scull/estimator/c/configured_trainer.h"

namespace scull {

absl::StatusOr<ConfiguredTrainer> ConfigureTrainer(const std::string&,
                                                   const std::vector<std::string>&,
                                                   const TensorMap&) {
  return absl::UnimplementedError(
      "cannot read a config: this library was built with SCULL_WITH_C_CONFIGS=OFF");
}

}  // namespace scull
