// Internal. The pieces of DefaultThreadCount.
#pragma once

#include <optional>
#include <string>

namespace scull {

// The tightest CPU quota, in whole CPUs rounded up, on this process's cgroup or any above it, for
// cgroups v1 and v2. `root` goes before /proc and /sys.
std::optional<int> CgroupCpuQuota(const std::string& root);

}  // namespace scull
