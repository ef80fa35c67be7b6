// Defines Communicator::World and Communicator::Alone. World joins MPI only if a launcher has
// started several processes.
#include <sched.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstdlib>
#include <thread>
#include <vector>

#include "scull/executor/communicator.h"
#include "scull/executor/executor.h"
#include "scull/executor/runtime/thread_count.h"

#if SCULL_HAS_MPI
#include <mpi.h>
#endif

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

#if SCULL_HAS_MPI

constexpr int64_t kMostInCall = 1 << 26;  // Elements or bytes; MPI counts them in an int.

// Set once this rank has missed a call that the others made.
std::atomic<bool> abandoned = false;

absl::Status StatusOf(int code, const char* action) {
  if (code == MPI_SUCCESS) return {};
  abandoned = true;
  char text[MPI_MAX_ERROR_STRING] = {};
  int length = 0;
  MPI_Error_string(code, text, &length);
  return absl::UnavailableError(Text("MPI failed to ", action, ": ", text));
}

// Finalising waits for all ranks, and after a failure some may never come.
void FinalizeAfterSuccess(int exit_status, void*) {
  int is_finalized = 0;
  MPI_Finalized(&is_finalized);
  if (exit_status == 0 && !abandoned && is_finalized == 0) MPI_Finalize();
}

class MpiWorld final : public Communicator {
 public:
  absl::Status Join() {
    // A copy, so that the host's own messages and ours cannot meet.
    SCULL_RETURN_IF_ERROR(StatusOf(MPI_Comm_dup(MPI_COMM_WORLD, &ranks_), "copy its communicator"));
    MPI_Comm_set_errhandler(ranks_, MPI_ERRORS_RETURN);
    MPI_Comm_rank(ranks_, &rank_);
    MPI_Comm_size(ranks_, &size_);
    return ShareCpus();
  }

  int rank() const override { return rank_; }
  int size() const override { return size_; }
  int threads() const override { return threads_; }

  absl::Status AllReduce(void* data, int64_t count, DType dtype) override {
    if (IsHalf(dtype)) return InvalidArgument("ranks cannot sum ", dtype, "; cast it to float32");
    SCULL_RETURN_IF_ERROR(AwaitOthers());
    MPI_Datatype type = dtype == DType::kFloat64 ? MPI_DOUBLE : MPI_INT64_T;
    if (dtype == DType::kFloat32) type = MPI_FLOAT;
    for (int64_t done = 0; done < count; done += kMostInCall) {
      const int code = MPI_Allreduce(
          MPI_IN_PLACE, static_cast<std::byte*>(data) + done * SizeOf(dtype),
          static_cast<int>(std::min(count - done, kMostInCall)), type, MPI_SUM, ranks_);
      SCULL_RETURN_IF_ERROR(StatusOf(code, "all-reduce"));
    }
    return {};
  }

  absl::Status Broadcast(std::span<std::byte> bytes, int from) override {
    SCULL_RETURN_IF_ERROR(AwaitOthers());
    for (int64_t done = 0; done < std::ssize(bytes); done += kMostInCall) {
      const auto count = static_cast<int>(std::min(std::ssize(bytes) - done, kMostInCall));
      SCULL_RETURN_IF_ERROR(
          StatusOf(MPI_Bcast(&bytes[done], count, MPI_BYTE, from, ranks_), "broadcast"));
    }
    return {};
  }

  void Abandon() override { abandoned = true; }

 private:
  // MPI waits by spinning, which would take the core from this rank's own kernels.
  absl::Status AwaitOthers() const {
    constexpr std::chrono::microseconds kPause(50);  // It spins this long, and then sleeps as long.
    if (abandoned) return absl::UnavailableError("this rank has failed, and left the others");
    MPI_Request request = MPI_REQUEST_NULL;
    int code = MPI_Ibarrier(ranks_, &request), has_arrived = 0;
    const auto start = std::chrono::steady_clock::now();
    while (code == MPI_SUCCESS && has_arrived == 0) {
      code = MPI_Test(&request, &has_arrived, MPI_STATUS_IGNORE);
      if (has_arrived == 0 && std::chrono::steady_clock::now() - start > kPause)
        std::this_thread::sleep_for(kPause);
    }
    return StatusOf(code, "wait for the other ranks");
  }

  // Counts the ranks on this machine that may use each CPU, and sets this rank's threads.
  absl::Status ShareCpus() {
    cpu_set_t own;
    CPU_ZERO(&own);
    sched_getaffinity(0, sizeof(own), &own);
    std::vector<int> users(CPU_SETSIZE);
    for (int cpu = 0; cpu < CPU_SETSIZE; ++cpu) users[cpu] = CPU_ISSET(cpu, &own) ? 1 : 0;
    MPI_Comm machine = MPI_COMM_NULL;
    SCULL_RETURN_IF_ERROR(
        StatusOf(MPI_Comm_split_type(ranks_, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &machine),
                 "find this machine's ranks"));
    int local_ranks = 1;
    MPI_Comm_size(machine, &local_ranks);
    SCULL_RETURN_IF_ERROR(
        StatusOf(MPI_Allreduce(MPI_IN_PLACE, users.data(), CPU_SETSIZE, MPI_INT, MPI_SUM, machine),
                 "count the CPUs"));
    MPI_Comm_free(&machine);
    std::vector<int> sharers;
    for (int cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
      if (CPU_ISSET(cpu, &own)) sharers.push_back(users[cpu]);
    }
    threads_ = ShareOfCpus(sharers, CgroupCpuQuota(""), local_ranks);
    return {};
  }

  MPI_Comm ranks_ = MPI_COMM_NULL;
  int rank_ = 0, size_ = 1, threads_ = 1;
};

// Starts MPI if the host has not. It may be called only once in a process.
absl::StatusOr<std::shared_ptr<Communicator>> JoinMpiWorld() {
  int is_started = 0, level = 0;
  MPI_Initialized(&is_started);
  if (is_started == 0) {
    SCULL_RETURN_IF_ERROR(
        StatusOf(MPI_Init_thread(nullptr, nullptr, MPI_THREAD_SERIALIZED, &level), "start"));
    on_exit(FinalizeAfterSuccess, nullptr);
  }
  MPI_Query_thread(&level);
  if (level < MPI_THREAD_SERIALIZED) {
    return absl::FailedPreconditionError(
        "training on several ranks needs MPI_THREAD_SERIALIZED; for each rank to train its own "
        "model, give it Communicator::Alone()");
  }
  auto world = std::make_shared<MpiWorld>();
  SCULL_RETURN_IF_ERROR(world->Join());
  return world;
}

#endif  // SCULL_HAS_MPI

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
      "folder run './dev build mpi', which installs MPI and builds again (SCULL_WITH_MPI must be "
      "on), or set SCULL_ALONE=1 for each process to run its own job");
#endif
}

}  // namespace

absl::StatusOr<std::shared_ptr<Communicator>> Communicator::World() {
  static const auto& world = *new auto(Join());  // It may outlive other static objects.
  return world;
}

std::shared_ptr<Communicator> Communicator::Alone() { return std::make_shared<LoneProcess>(); }

}  // namespace scull
