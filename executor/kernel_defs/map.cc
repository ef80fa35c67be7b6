// Defines the map, which runs any chain of element-wise ops in one pass over memory. It names no
// op: ChooseLayouts makes a map of each op that is a Scalar instruction, and FuseMaps joins them.
#include "scull/executor/cpu/kernels/map/map.h"

#include <algorithm>

#include "scull/executor/kernel_defs/layouts.h"

namespace scull::kernels {
namespace {

void SpellMap(const MapSpec& spec, ChipCall& chip) {
  ScullMap& map = chip.call.as.map;
  map = {chip.Of(spec.extent), spec.input_count, spec.output_count, spec.instruction_count};
  for (int i = 0; i < spec.input_count; ++i) std::ranges::copy(spec.inputs[i].of, map.strides[i]);
  std::ranges::copy(spec.outputs, map.outputs);
  for (int i = 0; i < spec.instruction_count; ++i) {
    const MapInstruction& own = spec.instructions[i];
    map.instructions[i] = {chip.Of(own.kind), chip.Of(own.op), chip.Of(own.dtype), {}, own.bits};
    std::ranges::copy(own.operands, map.instructions[i].operands);
  }
}

// Squares a vector.
KernelSpec SampleMap() {
  using enum MapInstruction::Kind;
  return MapSpec{.extent = {1, {kSampleSize}},
                 .input_count = 1,
                 .output_count = 1,
                 .instruction_count = 2,
                 .inputs = {{{1}}},
                 .outputs = {1},
                 .instructions = {{kLoad, {}, kFloat}, {kCompute, Scalar::kMul, kFloat}}};
}

}  // namespace

// The operands are as the spec says.
constexpr KernelDef kMap = {.name = "map",
                            .works_in_place = true,
                            .cpu = SCULL_CPU_KERNEL(Map),
                            .prepare = Typed<cpu::PrepareMap>,
                            .scratch = Typed<cpu::MapScratchBytes>,
                            .chip = {SCULL_MAP, Typed<SpellMap>},
                            .sample = SampleMap};

}  // namespace scull::kernels
