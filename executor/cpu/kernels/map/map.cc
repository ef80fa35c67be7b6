#include "scull/executor/cpu/kernels/map/map.h"

#include <algorithm>
#include <cstring>

#include "scull/executor/cpu/kernels/map/map_loops.h"
#include "scull/executor/cpu/kernels/support/ranges.h"

namespace scull::cpu {
namespace {

// Runs a map over a range of points on one worker.
class MapTask {
 public:
  MapTask(const MapParams& params, const void* const* inputs, void* const* outputs,
          std::byte* registers)
      : params_(params), loops_(VectorLoops()), inputs_(inputs), outputs_(outputs) {
    for (int i = 0; i < params.register_count; ++i) {
      slots_[kFirstRegisterSlot + i] = registers + i * params.register_bytes;
    }
    for (int output = 0; output < params.output_count; ++output) {
      for (unsigned rest = params.outputs[output].hazards; rest != 0; rest &= rest - 1) {
        if (inputs[__builtin_ctz(rest)] == outputs[output]) staged_ |= 1U << output;
      }
    }
  }

  void Run(int64_t begin, int64_t end) {
    MoveTo(begin);
    RunSteps(0, params_.uniform_end, 0, 1);
    RunSteps(params_.uniform_end, params_.invariant_end, 0, params_.tile_points);
    while (true) {
      const int64_t count = std::min(params_.tile_points, end - begin);
      RunSteps(params_.invariant_end, params_.step_count, begin, count);
      for (unsigned rest = staged_; rest != 0; rest &= rest - 1) {
        const int output = __builtin_ctz(rest);
        std::memcpy(OutputAt(output, begin), slots_[kFirstOutputSlot + output],
                    count * params_.outputs[output].element_bytes);
      }
      begin += count;
      if (begin == end) return;
      MoveTo(begin);
    }
  }

 private:
  std::byte* OutputAt(int output, int64_t point) const {
    return static_cast<std::byte*>(outputs_[output]) +
           point * params_.outputs[output].element_bytes;
  }

  void MoveTo(int64_t point) {
    for (int i = 0; i < params_.input_count; ++i) {
      // No step has an input's slot as its result.
      slots_[i] =
          static_cast<std::byte*>(const_cast<void*>(inputs_[i])) + point * params_.dense_bytes[i];
    }
    for (int i = 0; i < params_.output_count; ++i) {
      const bool staged = (staged_ >> i & 1) != 0;
      slots_[kFirstOutputSlot + i] =
          staged ? slots_[params_.outputs[i].staging] : OutputAt(i, point);
    }
  }

  HWY_INLINE void RunSteps(int first, int last, int64_t begin, int64_t count) const {
    for (int i = first; i < last; ++i) {
      const MapStep& step = params_.steps[i];
      const uint8_t* operands = step.operands;
      std::byte* result = slots_[step.result];
      if (step.kind == MapStep::Kind::kLoop) [[likely]] {
        const MapLoop loop = loops_[step.loop] ? loops_[step.loop] : kPlainLoops[step.loop];
        loop(slots_[operands[0]], slots_[operands[1]], slots_[operands[2]], slots_[operands[3]],
             result, count);
      } else if (step.kind == MapStep::Kind::kConstant) {
        std::memcpy(result, &step.bits, sizeof(step.bits));
      } else if (step.kind == MapStep::Kind::kRead) {
        ReadStrided(params_.views[operands[0]], step.bits, inputs_[operands[0]], begin, count,
                    result);
      } else {
        WriteOffsets(params_.views[operands[0]], step.bits, begin, count, result);
      }
    }
  }

  const MapParams& params_;
  const MapLoops& loops_;
  const void* const* inputs_;
  void* const* outputs_;
  unsigned staged_ = 0;  // A bit for each output that goes through its staging slot.
  std::byte* slots_[kMaxMapSlots];
};

}  // namespace

size_t MapScratchBytes(const MapParams& params, int workers) {
  return params.register_bytes * params.register_count * workers;
}

void Map(const MapParams& params, const void* const* inputs, void* const* outputs,
         const Workspace& work) {
  ForRanges(
      work.parallel, params.tiles, params.tile_nanoseconds,
      [&](int64_t begin, int64_t end, int worker) {
        auto* registers = static_cast<std::byte*>(work.scratch) + MapScratchBytes(params, worker);
        MapTask(params, inputs, outputs, registers)
            .Run(begin * params.tile_points, std::min(end * params.tile_points, params.points));
      });
}

}  // namespace scull::cpu
