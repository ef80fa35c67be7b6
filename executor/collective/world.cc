// Defines Communicator::World and Communicator::Alone. World joins MPI only if a launcher has
// started several processes.
#include <cstdlib>

#include "scull/executor/collective/mpi_world.h"
#include "scull/executor/executor.h"

namespace scull {
namespace {

class LoneProcess final : public Communicator {
 public:
  int rank() const override { return 0; }
  int size() const override { return 1; }
  int threads() const override { return DefaultThreadCount(); }
  absl::Status AllReduce(void*, int64_t, DType) override { return {}; }
  absl::Status Broadcast(std::span<std::byte>, int) override { return {}; }
  void Abandon() override {}
};

// The number of processes that a launcher says it has started. It is read from the environment,
// because starting MPI takes time, and may fail, where no launcher has prepared for it.
int LaunchedProcesses() {
  if (std::getenv("SCULL_ALONE") != nullptr) return 1;
  const bool has_pmix = std::getenv("PMIX_RANK") != nullptr;
  for (const char* name :
       {"OMPI_COMM_WORLD_SIZE", "PMI_SIZE", has_pmix ? "SLURM_STEP_NUM_TASKS" : ""}) {
    if (const char* size = std::getenv(name)) return std::atoi(size);
  }
  return 1;
}

absl::StatusOr<std::shared_ptr<Communicator>> Join() {
  const int launched = LaunchedProcesses();
  if (launched <= 1) return Communicator::Alone();
#if SCULL_HAS_MPI
  SCULL_ASSIGN_OR_RETURN(std::shared_ptr<Communicator> world, JoinMpiWorld());
  if (world->size() == launched) return world;
  return absl::FailedPreconditionError(
      Text("a launcher started ", launched, " processes, but MPI has joined ", world->size(),
           "; start Scull with the mpirun of the MPI that it was built with, or set SCULL_ALONE=1 "
           "for each process to run its own job"));
#else
  return absl::FailedPreconditionError(
      "a launcher started several processes, but this Scull was built without MPI; in its source "
      "folder run './dev build mpi', which installs MPI and builds again, or set SCULL_ALONE=1 for "
      "each process to run its own job");
#endif
}

}  // namespace

absl::StatusOr<std::shared_ptr<Communicator>> Communicator::World() {
  static const auto& world = *new auto(Join());  // It may outlive other static objects.
  return world;
}

std::shared_ptr<Communicator> Communicator::Alone() { return std::make_shared<LoneProcess>(); }

}  // namespace scull
