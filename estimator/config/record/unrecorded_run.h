// The checkpoints of release 0.1.0 hold no record of their job. This makes a StoredRun for them.
//
// Such a run left its resolved config in config.yaml. That file does not spell out what its release
// took for granted, so the migration adds those facts as ordinary keys. Whoever changes a default
// that config.yaml leaves out adds the old value here; tests/tools/stored has runs that check it.
#pragma once

#include <optional>

#include "scull/estimator/config/record/stored_run.h"
#include "scull/estimator/identity/run_identity.h"

namespace scull {

// `config` is the job that is to continue the run, and `state` is that of its newest checkpoint.
// No value if the model directory has no config.yaml of Scull's, and the run was on tensors.
absl::StatusOr<std::optional<StoredRun>> MigrateUnrecordedRun(const ConfigNode& config,
                                                              const CheckpointState& state,
                                                              FileSystem& files);

}  // namespace scull
