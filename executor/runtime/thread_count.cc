#include "scull/executor/runtime/thread_count.h"

#include <algorithm>
#include <climits>
#include <fstream>

#include "oneapi/tbb/info.h"
#include "scull/executor/executor.h"

namespace scull {
namespace {

// The CPUs that one cgroup's folder allows, rounded up; INT_MAX where there is no quota.
int QuotaIn(const std::string& folder) {
  int64_t quota = 0, period = 0;
  if (!(std::ifstream(folder + "/cpu.max") >> quota >> period)) {
    std::ifstream(folder + "/cpu.cfs_quota_us") >> quota;
    std::ifstream(folder + "/cpu.cfs_period_us") >> period;
  }
  if (quota <= 0 || period <= 0) return INT_MAX;
  return static_cast<int>(std::min<int64_t>((quota - 1) / period + 1, INT_MAX));
}

}  // namespace

std::optional<int> CgroupCpuQuota(const std::string& root) {
  int cpus = INT_MAX;
  std::ifstream memberships(root + "/proc/self/cgroup");
  // Each line is "id:controllers:path"; v2 lists no controllers.
  for (std::string id, controllers, path; std::getline(memberships, id, ':') &&
                                          std::getline(memberships, controllers, ':') &&
                                          std::getline(memberships, path);) {
    if (!controllers.empty() && Text(",", controllers, ",").find(",cpu,") == std::string::npos)
      continue;
    const std::string mount = Text(root, "/sys/fs/cgroup/", controllers);
    // Walks from the process's own cgroup up to the root.
    for (path += '/'; path.find('/') != std::string::npos;) {
      path.resize(path.rfind('/'));
      cpus = std::min(cpus, QuotaIn(mount + path));
    }
  }
  return cpus == INT_MAX ? std::nullopt : std::optional(cpus);
}

int ShareOfCpus(const std::vector<int>& sharers, std::optional<int> quota, int local_ranks) {
  double share = 1e-6;  // Keeps a sum such as three thirds from rounding down to 0.
  for (const int ranks : sharers) share += 1.0 / ranks;
  return std::max(1, std::min(static_cast<int>(share), quota.value_or(INT_MAX) / local_ranks));
}

int DefaultThreadCount() {
  // TBB's count respects the affinity mask.
  return std::min(tbb::info::default_concurrency(), CgroupCpuQuota("").value_or(INT_MAX));
}

}  // namespace scull
