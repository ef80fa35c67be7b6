// Each rank of a run has a whole Trainer. These functions check that all ranks were given the same
// job, and keep their state the same.
#pragma once

#include <string>

#include "scull/estimator/run_config.h"
#include "scull/estimator/step/team.h"

namespace scull {

// Refuses ranks whose `text` differs, which describes that aspect of their job.
absl::Status CheckSame(const Team& team, const char* aspect, const std::string& text);

// Refuses ranks that would not make the same calls: other programs, data or intervals.
absl::Status CheckSameJob(const Team& team, const Trainer& trainer, const RunConfig& config,
                          const std::string& data);

// Gives every rank the running statistics of rank 0. If their weights differ, as they may between
// kinds of CPU, it gives them all state, with a warning.
absl::Status FollowLeader(const Team& team, const RunConfig& config, Trainer& trainer);

}  // namespace scull
