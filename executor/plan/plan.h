// A Plan is a program compiled for one set of feed shapes and fetches. It is immutable plain data,
// so any number of runs can share it.
//
// Each step has a bound kernel, the addresses of its operands, and its place among the
// dependencies. An address is an offset into a numbered block of memory. A run supplies the blocks:
// its arena, and one for each feed, state, constant and fetch.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "scull/executor/chip/recordings.h"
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
struct External : Buffer {
  bool read = false;  // For state: it must exist before the run.
  // Where a derived value is kept between runs, and the chip's copy of a value that it only reads.
  // PlanCache sets these.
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
  Ints dims;                 // Of the condition.
  std::vector<Shown> shown;  // The values that the message refers to.
};

struct PlanStep {
  BoundKernel bound;
  CheckSpec check;
  std::vector<Address> inputs;
  std::vector<Address> outputs;
  Address scratch;
  int dependency_count = 0;     // The number of steps that it waits for.
  std::vector<int> successors;  // The steps that wait for it.
  bool writes_state = false;
  bool is_tiny = false;  // It is run by the thread that finds it ready, never handed to another.
  bool on_chip = false;
  int stretch = -1;                        // Among Plan::stretches, if it belongs to one.
  size_t copied_bytes = 0;                 // For a copy, a send or a receive.
  DType summed_type = DType::kFloat32;     // For a send.
  std::shared_ptr<const Control> control;  // For a loop or a branch.
};

// Launches that follow each other in a chip's queue with no copy between them. Only the chip sees
// their results, so a run may hold them back until the last one's turn, and queue them as one.
struct Stretch {
  std::vector<int> steps;
  std::vector<int> blocks;  // Those that its steps' addresses name.
  bool writes_state = false;
  std::shared_ptr<Recordings> recordings;
};

struct Plan {
  std::vector<PlanStep> steps;   // In an order that respects the dependencies.
  std::vector<int> first_steps;  // Those with no dependency.
  std::vector<External> externals;
  std::vector<Stretch> stretches;  // Only for a chip that can record.
  std::vector<int> fetches;        // Externals, in the caller's order.
  bool worth_threads = false;      // If not, the calling thread runs it alone.
  bool uses_chip = false;
  bool uses_ranks = false;
  // It is a preparation, whose results stand in for the state that it reads.
  bool evicts_state = false;
  // Computes the derived values; null if there is none.
  std::shared_ptr<const Plan> preparation;
  PlanSummary summary;
};

// Runs every pass. The plan serves any feeds of the same types and shapes, on `workers` threads.
absl::StatusOr<Plan> CompilePlan(const Program& program, const TensorMap& feeds,
                                 const std::vector<std::string>& fetches, const Device& device,
                                 const ExecutorOptions& options, int workers);

}  // namespace scull
