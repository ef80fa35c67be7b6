// A Flow is a program as a list of steps over buffers, which is the form that the later passes work
// on. A step is one kernel call. It reads Views of buffers, and writes whole buffers.
//
// ChooseLayouts makes a Flow from a Computation. The passes after it join, move and order its steps
// and give its buffers their places, and then it is linked into a Plan.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "scull/executor/kernel_defs/kernel_list.h"

namespace scull {

struct Control;

// Where a value that is kept between runs comes from.
struct Derivation {
  uint64_t key = 0;                 // The same in every plan that computes it in the same way.
  std::vector<std::string> states;  // It is computed again when any of these has changed.
  int fetch = -1;                   // Its index among the fetches of the plan that computes it.
};

// A block of memory with one element type.
struct Buffer {
  // A temporary lives in the run's arena. A derived value follows from constants and unchanged
  // state, and is kept between runs; see SplitDerived.
  enum class Kind : uint8_t { kTemporary, kConstant, kFeed, kState, kFetch, kDerived };

  Kind kind = Kind::kTemporary;
  DType dtype = DType::kFloat32;
  Ints dims;         // Logical, for a feed, state or fetch; otherwise only their product matters.
  std::string name;  // Of a feed or state.
  Tensor constant;   // Of a constant, or of a state that takes it as its value; see ShareConstants.
  // The run assigns this state. If it has no elements, or takes a constant, no step does so.
  bool written = false;
  size_t offset = 0;  // Of a temporary in the arena, once memory is planned.

  Derivation derivation;  // Of a derived value.
  bool on_chip = false;

  // No run changes it, so a copy on a chip can be kept.
  bool outlasts_runs() const {
    return kind == Kind::kConstant || kind == Kind::kDerived || (kind == Kind::kState && !written);
  }
  bool takes_constant() const { return kind == Kind::kState && constant.size() > 0; }
  int64_t size() const { return ElementCount(dims); }
  size_t bytes() const { return size() * SizeOf(dtype); }
};

// A map while it can still be fused. Its inputs are views of `dims`, and its outputs are row-major.
struct MapBody {
  Ints dims;
  std::vector<MapInstruction> instructions;
  std::vector<uint8_t> results;  // The instruction that each output stores.
};

// An input that is a default View is an operand that is left out.
struct Step {
  std::string name;                    // Of the op that it comes from.
  KernelCall call = {&kernels::kMap};  // A map's spec is made from `map` when it is bound.
  MapBody map;
  std::string message;  // Of a check.
  Views inputs;
  std::vector<int> outputs;  // Whole buffers. A step that writes state writes nothing else.
  int scratch = -1;          // The buffer of its working memory, once kernels are bound.
  std::vector<int> after;    // Earlier steps that must finish first, once steps are ordered.
  bool on_chip = false;      // It goes through the chip's queue, as copies do too.
  std::string why_not_on_chip;
  bool is_recomputed = false;  // It repeats an earlier step, and must not be moved earlier.
  std::shared_ptr<const Control> control;  // Of a loop or a branch.

  const KernelDef& kernel() const { return *call.kernel; }
  bool Is(const KernelDef& other) const { return call.kernel == &other; }
  bool is_map() const { return Is(kernels::kMap); }
  bool is_copy() const { return Is(kernels::kUpload) || Is(kernels::kDownload); }
  // Whether it is a check, or a loop or a branch that holds one.
  bool has_checks() const;
  // The buffers that its inputs view, leaving out those that have no memory.
  std::vector<int> BuffersRead() const;
  // Whether it is a product or a convolution.
  bool has_fusion() const { return kernel().fusion != nullptr; }
  Fusion& fusion() { return kernel().fusion(call.spec); }
};

// Each buffer is written by at most one step, which comes before its readers. State is the
// exception: its readers mean the value from before the run.
struct Flow {
  std::vector<Buffer> buffers;
  std::vector<Step> steps;
  std::vector<int> fetches;  // Buffers, in the caller's order.
  size_t arena_bytes = 0;
  size_t chip_arena_begin = 0;  // The offsets from here on stand for the chip's memory.

  // Returns the new buffer's index.
  int Add(Buffer buffer);
  bool IsState(const View& view) const;
  bool WritesState(const Step& step) const;
  // Whether `view` walks all of its buffer in sequence.
  bool IsWhole(const View& view) const;
  // For each buffer, the steps that read it, in order and once each.
  std::vector<std::vector<int>> Readers() const;
  // For each buffer, the step that writes it, or -1.
  std::vector<int> Writers() const;
};

// The step's call, with a map's spec filled in.
absl::StatusOr<KernelCall> CallOf(const Step& step);

Cost CostOf(const Flow& flow, const Step& step);

// One line for each step.
std::string ToString(const Flow& flow);

}  // namespace scull
