// Works out how many threads a process should use, from its cgroup's quota and from the ranks that
// share its CPUs. DefaultThreadCount and the MPI Communicator use these.
#pragma once

#include <optional>
#include <string>
#include <vector>

namespace scull {

// The tightest CPU quota, in whole CPUs rounded up, on this process's cgroup or any above it, for
// cgroups v1 and v2. `root` goes before /proc and /sys.
std::optional<int> CgroupCpuQuota(const std::string& root);

// The threads for one rank, which are at least 1. `sharers` has an entry for each CPU that the rank
// may use: the number of ranks that may use that CPU. The quota is divided among `local_ranks`.
int ShareOfCpus(const std::vector<int>& sharers, std::optional<int> quota, int local_ranks);

}  // namespace scull
