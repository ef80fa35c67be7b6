// A compiled program: immutable plain data that any number of runs can share.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "scull/executor/options.h"
#include "scull/executor/plan/device.h"
#include "scull/executor/plan/flow.h"
#include "scull/executor/runtime/kept_values.h"
#include "scull/framework/program.h"

namespace scull {

// A place in one of a run's blocks of memory.
struct Address {
  static constexpr int kNowhere = 0;  // The null pointer.
  static constexpr int kArena = 1;
  static constexpr int kFirstExternal = 2;  // Plan::externals follow, in order.

  int block = kNowhere;
  int64_t offset = 0;  // In bytes.
};

// Memory outside the CPU's arena. A temporary one is a block of the chip's arena.
struct External {
  Buffer::Kind kind;
  DType dtype;
  Ints dims;
  std::string name;  // Of a feed or state.
  Tensor constant;
  bool read = false;  // For state: it must exist before the run.
  bool written = false;
  Derivation derivation;
  bool on_chip = false;
  // The executor sets these: for a derived value, and for what the chip only reads.
  std::shared_ptr<Kept<Tensor>> kept;
  std::shared_ptr<Kept<ChipMemory>> kept_on_chip;
};

// What a check step needs to scan its condition and to explain a failure.
struct CheckSpec {
  struct Shown {
    DType dtype;
    bool is_scalar;
  };
  std::string message;
  Ints dims;
  std::vector<Shown> shown;
};

struct PlanStep {
  BoundKernel bound;
  CheckSpec check;
  std::vector<Address> inputs;
  std::vector<Address> outputs;
  Address scratch;
  int dependency_count = 0;
  std::vector<int> successors;
  bool writes_state = false;
  bool is_tiny = false;
  bool on_chip = false;
  size_t copied_bytes = 0;
  DType summed_type = DType::kFloat32;
};

struct Plan {
  std::vector<PlanStep> steps;   // In an order that respects the dependencies.
  std::vector<int> first_steps;  // Those with no dependency.
  std::vector<External> externals;
  std::vector<int> fetches;  // Externals, in the caller's order.
  bool worth_threads = false;
  bool uses_chip = false;
  bool uses_ranks = false;
  // Computes the derived values; null if there is none.
  std::shared_ptr<const Plan> preparation;
  PlanSummary summary;
};

// Runs every pass. The plan serves any feeds of the same types and shapes, on `workers` threads.
absl::StatusOr<Plan> CompilePlan(const Program& program, const TensorMap& feeds,
                                 const std::vector<std::string>& fetches, const Device& device,
                                 const ExecutorOptions& options, int workers);

}  // namespace scull
