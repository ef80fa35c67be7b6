// The pass PlanMemory gives each temporary a slot, which it shares with an input where its step
// works in place, and then packs the slots into the arena. Steps may run in any order that respects
// their dependencies, so two slots overlap only if all users of one are sure to finish before the
// other is written.
#include <algorithm>
#include <bitset>
#include <map>
#include <queue>

#include "scull/executor/passes/passes.h"

namespace scull {
namespace {

// A cache line, so that no two threads write to one.
constexpr size_t kSlotAlignment = 64;
// The search for the lowest free offset takes time in proportion to the slots already placed, so
// only this many of the largest get it.
constexpr size_t kMostSearchedSlots = 512;

// Knows which steps are sure to have finished before each starts. A barrier follows every step
// before it, so only the ancestors since the last barrier are stored.
class Ancestry {
 public:
  explicit Ancestry(const Flow& flow) : since_barrier_(flow.steps.size()) {
    for (size_t step = 0; step < since_barrier_.size(); ++step) {
      if (step % kStepsBetweenBarriers == 0) continue;
      for (const int earlier : flow.steps[step].after) {
        since_barrier_[step] |= since_barrier_[earlier];
        since_barrier_[step].set(earlier % kStepsBetweenBarriers);
      }
    }
  }

  bool Precedes(int earlier, int step) const {
    if (earlier / kStepsBetweenBarriers != step / kStepsBetweenBarriers) return earlier < step;
    return since_barrier_[step][earlier % kStepsBetweenBarriers];
  }

 private:
  std::vector<std::bitset<kStepsBetweenBarriers>> since_barrier_;
};

// Bytes that hold one buffer, or several in turn where steps work in place.
struct Slot {
  size_t bytes;
  int first_step;  // The step that first writes it.
  bool on_chip;
  std::vector<int> last_steps;  // It is free once these have finished.
  size_t offset = 0;
};

// The memory of one side, as it fills.
struct Arena {
  // The first offset from `offset` on where the slot lies within one block.
  size_t Fit(size_t offset, const Slot& slot) const {
    const size_t room = block_bytes - offset % block_bytes;
    return slot.bytes <= room ? offset : offset + room;
  }
  void Append(Slot& slot) {
    slot.offset = Fit(bytes, slot);
    bytes = slot.offset + slot.bytes;
  }

  size_t block_bytes;
  size_t bytes = 0;
};

bool EndsBefore(const Slot& a, const Slot& b, const Ancestry& ancestry) {
  return std::ranges::all_of(a.last_steps,
                             [&](int step) { return ancestry.Precedes(step, b.first_step); });
}

// Whether `step` is the last to read `buffer`, and may overwrite it with `output`.
bool CanOverwrite(const Flow& flow, int step, int buffer, const Buffer& output,
                  const std::vector<int>& readers, const Ancestry& ancestry) {
  const auto in_step = [&](const View& view) {
    if (view.buffer != buffer) return true;
    // Other kernels take their operands dense.
    return flow.steps[step].is_map() ? flow.IsWhole(view)
                                     : view.size() == flow.buffers[buffer].size();
  };
  const auto done = [&](int reader) { return reader == step || ancestry.Precedes(reader, step); };
  return flow.buffers[buffer].bytes() == output.bytes() &&
         flow.buffers[buffer].size() == output.size() &&
         std::ranges::all_of(flow.steps[step].inputs, in_step) &&
         std::ranges::all_of(readers, done);
}

// Places slots quickly. In the order that they begin, each takes the bytes of the slot of its size
// that ended first.
void PlaceBySize(std::vector<Slot*> slots, const Ancestry& ancestry, Arena& arena) {
  using Ending = std::pair<int, const Slot*>;
  std::map<size_t, std::priority_queue<Ending, std::vector<Ending>, std::greater<>>> endings;
  std::ranges::sort(slots);  // They lie in one vector, in the order that they begin.
  for (Slot* slot : slots) {
    auto& same_size = endings[slot->bytes];
    if (!same_size.empty() && EndsBefore(*same_size.top().second, *slot, ancestry)) {
      slot->offset = same_size.top().second->offset;
      same_size.pop();
    } else {
      arena.Append(*slot);
    }
    same_size.emplace(slot->last_steps.back(), slot);
  }
}

// Places the slots, largest first, each at the lowest offset that no slot living beside it has
// taken. Returns the arena's size.
size_t PlaceSlots(std::vector<Slot*> by_size, const Ancestry& ancestry, bool reuse, Arena arena) {
  std::ranges::sort(by_size, std::greater(),
                    [](Slot* slot) { return std::pair(slot->bytes, slot); });
  const size_t searched = reuse ? std::min(by_size.size(), kMostSearchedSlots) : by_size.size();
  std::vector<Slot*> placed;  // By offset.
  for (Slot* slot : std::span(by_size).first(searched)) {
    // Sharing a single line saves nothing, and such slots are most of a large program's.
    if (!reuse || slot->bytes <= kSlotAlignment) {
      arena.Append(*slot);
      continue;
    }
    for (const Slot* other : placed) {
      if (other->offset >= slot->offset + slot->bytes) break;
      if (other->offset + other->bytes <= slot->offset || EndsBefore(*other, *slot, ancestry) ||
          EndsBefore(*slot, *other, ancestry)) {
        continue;
      }
      slot->offset = arena.Fit(other->offset + other->bytes, *slot);
    }
    placed.insert(std::ranges::upper_bound(placed, slot->offset, {}, &Slot::offset), slot);
    arena.bytes = std::max(arena.bytes, slot->offset + slot->bytes);
  }
  PlaceBySize({by_size.begin() + static_cast<int64_t>(searched), by_size.end()}, ancestry, arena);
  return arena.bytes;
}

}  // namespace

void PlanMemory(Flow& flow, bool reuse, size_t chip_block_bytes) {
  const Ancestry ancestry(flow);
  const std::vector<std::vector<int>> readers = flow.Readers();
  std::vector<Slot> slots;
  std::vector<int> slot_of(flow.buffers.size(), -1);
  std::vector<bool> overwritten(flow.buffers.size());

  for (int i = 0; i < std::ssize(flow.steps); ++i) {
    const Step& step = flow.steps[i];
    std::vector<int> written = step.outputs;
    if (step.scratch >= 0) written.push_back(step.scratch);
    for (const int id : written) {
      const Buffer& buffer = flow.buffers[id];
      if (buffer.kind != Buffer::Kind::kTemporary) continue;
      const bool in_place = step.kernel().works_in_place &&
                            (step.is_map() ? id != step.scratch : id == step.outputs[0]);
      for (const View& input : step.inputs) {
        const int old = input.buffer;
        if (reuse && in_place && slot_of[id] < 0 && old != View::kIndex && slot_of[old] >= 0 &&
            !overwritten[old] && CanOverwrite(flow, i, old, buffer, readers[old], ancestry)) {
          slot_of[id] = slot_of[old];
          overwritten[old] = true;
        }
      }
      if (slot_of[id] < 0) {
        slot_of[id] = static_cast<int>(slots.size());
        slots.push_back({(buffer.bytes() + kSlotAlignment - 1) / kSlotAlignment * kSlotAlignment, i,
                         buffer.on_chip});
      }
      slots[slot_of[id]].last_steps = readers[id].empty() ? std::vector{i} : readers[id];
    }
  }

  std::vector<Slot*> on_cpu, on_chip;
  for (Slot& slot : slots) (slot.on_chip ? on_chip : on_cpu).push_back(&slot);
  flow.chip_arena_begin = PlaceSlots(on_cpu, ancestry, reuse, {SIZE_MAX});
  flow.arena_bytes =
      flow.chip_arena_begin + PlaceSlots(on_chip, ancestry, reuse, {chip_block_bytes});
  for (Slot* slot : on_chip) slot->offset += flow.chip_arena_begin;
  for (size_t id = 0; id < slot_of.size(); ++id) {
    if (slot_of[id] >= 0) flow.buffers[id].offset = slots[slot_of[id]].offset;
  }
}

}  // namespace scull
