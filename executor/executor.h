// Runs programs.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "scull/executor/communicator.h"
#include "scull/framework/program.h"
#include "scull/framework/scope.h"

namespace scull {

class Device;

// Every optimisation can be switched off. Results then agree within rounding.
struct PassOptions {
  bool fast_kernels = true;  // Off: every op is lowered to primitives.
  bool fold_constants = true;
  bool merge_repeats = true;
  bool channels_last = true;  // Off: each value is stored in its logical order.
  bool fuse = true;
  bool reuse_memory = true;
  // Off: 3x3 convolutions multiply directly. They are then slower, but round a little less, and
  // an infinity or NaN reaches only the outputs whose windows hold it.
  bool winograd = true;
  // Off: a chip runs every step that it can, even where the copies cost more than the work.
  bool spare_copies = true;
};

struct ExecutorOptions {
  // 0 is DefaultThreadCount(). Results have the same bits for any count.
  int threads = 0;
  std::string device = "cpu";  // See devices.h.
  PassOptions passes;
  // How many compiled plans to keep; the least recently used goes first.
  int plan_cache_size = 32;
  // If set, gets a listing after each pass of each compilation.
  std::function<void(const std::string& pass, const std::string& listing)> dump;
  // If set, must call `work` and wait for it, inside the host's own TBB arena, as in
  // `arena.execute(work)`. Scull then makes no arena of its own.
  std::function<void(const std::function<void()>& work)> host_arena;
  // Those that all_reduce ops sum over; null is this process alone. They all run such a program
  // together, one run at a time, and one rank's refusal is every rank's.
  std::shared_ptr<Communicator> ranks;
};

// The CPUs that this process may use, given its affinity and its cgroup's quota.
int DefaultThreadCount();

// One kernel call of a compiled plan.
struct StepSummary {
  std::string name;    // Of the op that it computes, or of the last op fused into it.
  std::string kernel;  // Such as "matmul".
  double flops = 0;
  double bytes = 0;            // Read and written.
  double seconds = 0;          // Only from Profile.
  std::string device = "cpu";  // A chip also has the kernels "upload" and "download".
  std::string reason;          // Why the CPU runs it, if the device is a chip.
};

struct PlanSummary {
  std::vector<StepSummary> steps;
  size_t arena_bytes = 0;  // Working memory, beyond state, feeds and fetches.
  double compile_seconds = 0;
  // For a chip: its own working memory, and what each run copies. State is copied only after the
  // other side has changed it.
  size_t device_arena_bytes = 0;
  size_t bytes_to_device = 0;
  size_t bytes_from_device = 0;
};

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
