// A program as kernel calls over buffers: the form that the later passes work on.
#pragma once

#include <string>
#include <vector>

#include "scull/executor/kernel_defs/kernel_list.h"

namespace scull {

// Where a value that is kept between runs comes from.
struct Derivation {
  uint64_t key = 0;  // The same in every plan that computes it in the same way.
  std::vector<std::string> states;
  int fetch = -1;  // Among those of the plan's preparation.
};

struct Buffer {
  enum class Kind : uint8_t { kTemporary, kConstant, kFeed, kState, kFetch, kDerived };

  Kind kind = Kind::kTemporary;
  DType dtype = DType::kFloat32;
  Ints dims;         // Logical, for a feed, state or fetch; otherwise only their product matters.
  std::string name;  // Of a feed or state.
  Tensor constant;
  bool written = false;  // For state, even if it has no elements and so no step.
  size_t offset = 0;     // Of a temporary in the arena, once memory is planned.

  Derivation derivation;
  bool on_chip = false;

  // No run changes it, so a copy on a chip can be kept.
  bool outlasts_runs() const {
    return kind == Kind::kConstant || kind == Kind::kDerived || (kind == Kind::kState && !written);
  }
  int64_t size() const { return ElementCount(dims); }
  size_t bytes() const { return size() * SizeOf(dtype); }
};

// A map while it can still be fused. Its inputs are views of `dims`, and its outputs are row-major.
struct MapBody {
  Ints dims;
  std::vector<MapInstruction> instructions;
  std::vector<uint8_t> results;  // The instruction that each output stores.
};

struct Step {
  std::string name;
  KernelCall call = {&kernels::kMap};  // A map's spec is made from `map` when it is bound.
  MapBody map;
  std::string message;  // Of a check.
  Views inputs;
  std::vector<int> outputs;  // Whole buffers. A step that writes state writes nothing else.
  int scratch = -1;          // A buffer.
  std::vector<int> after;    // Earlier steps that must finish first, once steps are ordered.
  bool on_chip = false;      // It goes through the chip's queue, as copies do too.
  std::string why_not_on_chip;

  const KernelDef& kernel() const { return *call.kernel; }
  bool Is(const KernelDef& other) const { return call.kernel == &other; }
  bool is_map() const { return Is(kernels::kMap); }
  bool is_copy() const { return Is(kernels::kUpload) || Is(kernels::kDownload); }
  // A product or a convolution.
  bool has_fusion() const { return kernel().fusion != nullptr; }
  Fusion& fusion() { return kernel().fusion(call.spec); }
};

// An input that is a default View is an operand that is left out.
//
// Each buffer is written by at most one step, which comes before its readers. State is the
// exception: its readers mean the value from before the run.
struct Flow {
  std::vector<Buffer> buffers;
  std::vector<Step> steps;
  std::vector<int> fetches;  // Buffers, in the caller's order.
  size_t arena_bytes = 0;
  size_t chip_arena_begin = 0;  // The offsets from here on stand for the chip's memory.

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
