// What a caller tells an Executor, and what it reports back about a compiled plan. These are apart
// from executor.h so that the passes can use them without depending on the Executor.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "scull/executor/communicator.h"

namespace scull {

// The most threads that one run may use.
inline constexpr int kMostThreads = 256;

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
  // Off: bfloat16 operands are multiplied in float32, even where the CPU has a faster instruction.
  bool bfloat16_instruction = true;
  // The most that one plan keeps of packed copies of the weights that it does not change; its other
  // products pack at each call. By default it is 4 GiB, and 64 MiB in a Trainer.
  std::optional<size_t> packed_bytes = {};
};

// What a run computes its float32 values in. With kBFloat16, large values between the steps are
// stored as bfloat16, and products and convolutions may round their operands to it. Sums,
// statistics, losses and updates stay float32, as do all state, feeds and fetches.
enum class RunPrecision : uint8_t { kFloat32, kBFloat16 };

struct ExecutorOptions {
  // 0 is DefaultThreadCount(). Results have the same bits for any count.
  int threads = 0;
  std::string device = "cpu";  // See devices.h.
  PassOptions passes = {};
  // How many compiled plans to keep; the least recently used goes first.
  int plan_cache_size = 32;
  // If set, gets a listing after most passes of each compilation.
  std::function<void(const std::string& pass, const std::string& listing)> dump = {};
  // If set, must call `work` and wait for it, inside the host's own TBB arena, as in
  // `arena.execute(work)`. Scull then makes no arena of its own.
  std::function<void(const std::function<void()>& work)> host_arena = {};
  // Those that all_reduce ops sum over; null is this process alone. They all run such a program
  // together, one run at a time, and one rank's refusal is every rank's.
  std::shared_ptr<Communicator> ranks = {};
  RunPrecision precision = RunPrecision::kFloat32;
  // If a plan's arena would be larger than this many bytes, it computes some values a second time
  // instead of keeping them, until it fits or can shrink no further. Results keep their bits. Plans
  // for a chip ignore it.
  std::optional<size_t> arena_budget = {};
  // Profile also predicts the run on each of these numbers of workers; see PredictedRun.
  std::vector<int> predicted_workers = {};
};

// One kernel call of a compiled plan.
struct StepSummary {
  std::string name;    // Of the op that it computes, or of the last op fused into it.
  std::string kernel;  // Such as "matmul".
  double flops = 0;
  double bytes = 0;            // Read and written.
  double seconds = 0;          // Only from Profile.
  std::string device = "cpu";  // A chip also has the kernels "upload" and "download".
  std::string reason;          // Why the CPU runs it, if the device is a chip.
  bool is_recomputed = false;  // It repeats an earlier step, to meet ExecutorOptions::arena_budget.
};

// One kernel call of a PredictedRun.
struct PredictedStep {
  std::string name;
  std::string kernel;
  double bytes = 0;           // Read and written.
  int64_t loops = 0;          // The parallel loops that it runs, one after another.
  int64_t tasks = 0;          // In all of those loops.
  double work_seconds = 0;    // Measured: all of its work, on one thread.
  double serial_seconds = 0;  // Measured: the part of that which is in no parallel loop.
  double seconds = 0;         // Predicted: from its start to its end.
  // Predicted: the part of the run's time that goes to workers being idle while this step runs.
  double lost_seconds = 0;
};

// How long a run would take on a machine with this many cores. The plan is compiled for that many
// workers and run on one thread, which times each task. The tasks are then replayed through the
// plan's dependencies on simulated workers. That ignores the limits of memory bandwidth and the
// cost of moving data between caches.
struct PredictedRun {
  int workers = 1;
  double seconds = 0;
  size_t arena_bytes = 0;
  std::vector<PredictedStep> steps;
};

struct PlanSummary {
  std::vector<StepSummary> steps;
  size_t arena_bytes = 0;  // Working memory, beyond state, feeds and fetches.
  size_t fetch_bytes = 0;
  double compile_seconds = 0;
  // Values that follow from unchanged state, such as packed weights, are computed once and kept.
  // These are their bytes, each under a key that is the same in every plan that shares the value,
  // and the working memory that it takes to compute them.
  std::multimap<uint64_t, size_t> kept_bytes;
  size_t preparation_arena_bytes = 0;
  // For a chip: its own working memory, and what each run copies. State is copied only after the
  // other side has changed it.
  size_t device_arena_bytes = 0;
  size_t bytes_to_device = 0;
  size_t bytes_from_device = 0;
  // Only from Profile: one for each of ExecutorOptions::predicted_workers. There are none for a
  // plan that uses a chip or other ranks.
  std::vector<PredictedRun> predictions;
};

}  // namespace scull
