// What is refused in a RunConfig before anything is built.
#pragma once

#include "scull/estimator/run_config.h"

namespace scull {

absl::Status CheckRunConfig(const RunConfig& config, bool evaluates);

}  // namespace scull
