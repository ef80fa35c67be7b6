// The communicator on MPI; only in a build that has it.
#pragma once

#include <memory>

#include "scull/executor/communicator.h"

namespace scull {

// Once in a process.
absl::StatusOr<std::shared_ptr<Communicator>> JoinMpiWorld();

}  // namespace scull
