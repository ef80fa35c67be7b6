// A map's instructions while they are being planned.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "scull/executor/cpu/kernels/map/map.h"

namespace scull::cpu {

// How often a value changes.
enum class Phase : uint8_t {
  kUniform,    // The same at every point.
  kInvariant,  // The same in every tile.
  kVarying,
};

// An instruction on its way to being a step. A loop's operands name values until they get slots.
struct MapValue {
  MapStep step;
  DType dtype;
  Phase phase;
  int arity;
  bool in_place;  // A dense input, which needs no step.
  double nanoseconds;
  int uses;

  std::span<const uint8_t> operands() const { return {step.operands, static_cast<size_t>(arity)}; }
};

// Lets float32 values take in the work of their operands, whose `uses` are then out of date.
void FormWideInstructions(std::span<MapValue> values);

}  // namespace scull::cpu
