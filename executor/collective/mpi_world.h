// Makes the Communicator that runs on MPI. It is defined only in a build that has MPI.
#pragma once

#include <memory>

#include "scull/executor/communicator.h"

namespace scull {

// Starts MPI if the host has not. It may be called only once in a process.
absl::StatusOr<std::shared_ptr<Communicator>> JoinMpiWorld();

}  // namespace scull
