#include <algorithm>

#include "scull/executor/passes/passes.h"

namespace scull {
namespace {

// A cache line, so that no two threads write to one.
constexpr size_t kAlignment = 64;

// Which steps are sure to have finished before each starts.
class Ancestry {
 public:
  explicit Ancestry(const Flow& flow) : bits_(flow.steps.size()) {
    for (size_t step = 0; step < bits_.size(); ++step) {
      bits_[step].resize(step / 64 + 1);
      for (const int earlier : flow.steps[step].after) {
        for (size_t i = 0; i < bits_[earlier].size(); ++i) bits_[step][i] |= bits_[earlier][i];
        bits_[step][earlier / 64] |= uint64_t{1} << (earlier % 64);
      }
    }
  }

  bool Precedes(int earlier, int step) const {
    return earlier < step && ((bits_[step][earlier / 64] >> (earlier % 64)) & 1) != 0;
  }

 private:
  std::vector<std::vector<uint64_t>> bits_;
};

// Bytes that hold one buffer, or several in turn where maps work in place.
struct Slot {
  size_t bytes;
  int first_step;
  std::vector<int> last_steps;
  size_t offset = 0;
};

bool EndsBefore(const Slot& a, const Slot& b, const Ancestry& ancestry) {
  return std::ranges::all_of(a.last_steps,
                             [&](int step) { return ancestry.Precedes(step, b.first_step); });
}

// Whether the map `step` is the last to read `buffer`, and may overwrite it with `output`.
bool CanOverwrite(const Flow& flow, int step, int buffer, const Buffer& output,
                  const std::vector<int>& readers, const Ancestry& ancestry) {
  const auto in_step = [&](const View& view) {
    return view.buffer != buffer || flow.IsWhole(view);
  };
  const auto done = [&](int reader) { return reader == step || ancestry.Precedes(reader, step); };
  return flow.buffers[buffer].bytes() == output.bytes() &&
         std::ranges::all_of(flow.steps[step].inputs, in_step) &&
         std::ranges::all_of(readers, done);
}

// Largest first, each at the lowest offset that no slot living beside it has taken.
size_t Place(std::vector<Slot>& slots, const Ancestry& ancestry, bool reuse) {
  std::vector<Slot*> by_size;
  for (Slot& slot : slots) by_size.push_back(&slot);
  std::ranges::sort(by_size, std::greater(),
                    [](Slot* slot) { return std::pair(slot->bytes, slot); });
  std::vector<Slot*> placed;  // By offset.
  size_t total = 0;
  for (Slot* slot : by_size) {
    // Sharing a single line saves nothing, and such slots are most of a large program's.
    if (!reuse || slot->bytes <= kAlignment) {
      slot->offset = std::exchange(total, total + slot->bytes);
      continue;
    }
    for (const Slot* other : placed) {
      if (other->offset >= slot->offset + slot->bytes) break;
      if (other->offset + other->bytes <= slot->offset || EndsBefore(*other, *slot, ancestry) ||
          EndsBefore(*slot, *other, ancestry)) {
        continue;
      }
      slot->offset = other->offset + other->bytes;
    }
    placed.insert(std::ranges::upper_bound(placed, slot->offset, {}, &Slot::offset), slot);
    total = std::max(total, slot->offset + slot->bytes);
  }
  return total;
}

}  // namespace

void PlanMemory(Flow& flow, bool reuse) {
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
      for (const View& input : step.inputs) {
        const int old = input.buffer;
        if (reuse && step.is_map() && id != step.scratch && slot_of[id] < 0 &&
            old != View::kIndex && slot_of[old] >= 0 && !overwritten[old] &&
            CanOverwrite(flow, i, old, buffer, readers[old], ancestry)) {
          slot_of[id] = slot_of[old];
          overwritten[old] = true;
        }
      }
      if (slot_of[id] < 0) {
        slot_of[id] = static_cast<int>(slots.size());
        slots.push_back({(buffer.bytes() + kAlignment - 1) / kAlignment * kAlignment, i});
      }
      slots[slot_of[id]].last_steps = readers[id].empty() ? std::vector{i} : readers[id];
    }
  }

  flow.arena_bytes = Place(slots, ancestry, reuse);
  for (size_t id = 0; id < slot_of.size(); ++id) {
    if (slot_of[id] >= 0) flow.buffers[id].offset = slots[slot_of[id]].offset;
  }
}

}  // namespace scull
