// The pieces of DefaultThreadCount.
#pragma once

#include <optional>
#include <string>
#include <vector>

namespace scull {

// The tightest CPU quota, in whole CPUs rounded up, on this process's cgroup or any above it, for
// cgroups v1 and v2. `root` goes before /proc and /sys.
std::optional<int> CgroupCpuQuota(const std::string& root);

// One rank's threads: at least 1. `sharers` has, for each CPU that it may use, the ranks that may.
int ShareOfCpus(const std::vector<int>& sharers, std::optional<int> quota, int local_ranks);

}  // namespace scull
