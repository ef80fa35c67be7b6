// A map runs several element-wise instructions in one pass over memory.
//
// It generates no machine code. PrepareMap turns the instructions into steps, each of which calls a
// precompiled loop, and Map runs all the steps on one tile of points before it moves to the next. A
// tile is small enough for the values between the steps to stay in the first-level cache.
#pragma once

#include "scull/executor/cpu/kernels/support/entry.h"
#include "scull/executor/cpu/kernels/support/strided.h"

namespace scull::cpu {

// A tile is a range of row-major positions. A slot names the memory
// of one value over the tile: an input, an output, or a register in scratch.
inline constexpr int kFirstOutputSlot = kMaxMapInputs;
inline constexpr int kFirstRegisterSlot = kFirstOutputSlot + kMaxMapOutputs;
inline constexpr int kMaxMapSlots = kFirstRegisterSlot + kMaxMapInstructions + kMaxMapOutputs;
inline constexpr int kMaxMapOperands = 4;

// A step fills the slot `result`.
struct MapStep {
  enum class Kind : uint8_t {
    kLoop,      // With `loop` of the slots `operands`.
    kRead,      // From the strided input operands[0], whose elements have `bits` bytes.
    kIndex,     // As MapInstruction's.
    kConstant,  // As MapInstruction's; only the first element.
  };
  Kind kind;
  uint8_t result;
  uint8_t operands[kMaxMapOperands];
  uint16_t loop;
  int64_t bits;
};

struct MapOutput {
  uint8_t element_bytes;
  // A bit for each input that is still read after this output is written. When the output is the
  // memory of one of them, it waits in the slot `staging` until the tile is done.
  uint16_t hazards;
  uint8_t staging;
};

// A MapSpec made ready to run. Trivially copyable and free of pointers.
struct MapParams {
  int64_t points, tile_points, tiles;
  double tile_nanoseconds;
  int64_t register_bytes;
  int32_t register_count, input_count, output_count;
  // Each task runs the steps before `uniform_end` on one point, then those before `invariant_end`
  // on one tile, and then the rest on each of its tiles.
  int32_t uniform_end, invariant_end, step_count;
  // The element size of each input that is read in place tile by tile, and otherwise 0.
  uint8_t dense_bytes[kMaxMapInputs];
  MapOutput outputs[kMaxMapOutputs];
  MapStep steps[2 * kMaxMapInstructions + kMaxMapOutputs];
  StridedView views[kMaxMapInputs];
};

MapParams PrepareMap(const MapSpec& spec);
size_t MapScratchBytes(const MapParams& params, int workers);
void Map(const MapParams& params, const void* const* inputs, void* const* outputs,
         const Workspace& work);
SCULL_KERNEL_ENTRY(Map)

}  // namespace scull::cpu
