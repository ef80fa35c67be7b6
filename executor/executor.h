// An Executor runs programs. The first run with given feed shapes compiles the program into a plan
// of kernel calls, and later runs reuse that plan. State is read from and written to a Scope.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "scull/executor/options.h"
#include "scull/framework/program.h"
#include "scull/framework/scope.h"

namespace scull {

class Device;

// The CPUs that this process may use, given its affinity and its cgroup's quota.
int DefaultThreadCount();

// Whether this CPU multiplies bfloat16 faster than float32. If not, RunPrecision::kBFloat16 still
// saves memory.
bool HasFastBFloat16();

// The ops that a run would need, with the feeds' sizes in place of symbols. It checks the feeds
// and every op's shapes as a run would, and compiles nothing.
absl::StatusOr<Block> NeededOps(const Program& program, const TensorMap& feeds,
                                const std::vector<std::string>& fetches);

// Compiles a program once for each set of fetches and feed shapes, and runs the cached plan.
// Thread-safe; see Scope for which runs may share one.
class Executor {
 public:
  // Bad options make every call fail with an error that names them.
  explicit Executor(const ExecutorOptions& options = {});
  // Runs on `device`, whatever the options name.
  Executor(const ExecutorOptions& options, std::shared_ptr<const Device> device);
  Executor(Executor&&) noexcept;
  Executor& operator=(Executor&&) noexcept;
  ~Executor();

  // Computes the variables named in `fetches`, and makes all of the program's state writes. Inputs
  // that neither needs may be left out of `feeds`. Fetching state gives its value before the run.
  //
  // Feeds are never changed. A run that is refused, for a bad feed, missing state or a failed
  // check, leaves the scope as it was.
  absl::StatusOr<std::vector<Tensor>> Run(const Program& program, const TensorMap& feeds,
                                          const std::vector<std::string>& fetches,
                                          Scope& scope) const;
  // For a program that writes no state.
  absl::StatusOr<std::vector<Tensor>> Run(const Program& program, const TensorMap& feeds,
                                          const std::vector<std::string>& fetches,
                                          const Scope& scope) const;

  // Compiles as Run would, and runs nothing. Only the feeds' types and shapes are read.
  absl::StatusOr<PlanSummary> Compile(const Program& program, const TensorMap& feeds,
                                      const std::vector<std::string>& fetches) const;
  // Runs `repeats` times, one step after another, and gives each step's median time.
  absl::StatusOr<PlanSummary> Profile(const Program& program, const TensorMap& feeds,
                                      const std::vector<std::string>& fetches, Scope& scope,
                                      int repeats) const;

  int threads() const;
  // How many plans have been compiled, as opposed to found in the cache.
  int64_t compilations() const;
  CommunicationStats communication() const;

 private:
  class Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace scull
