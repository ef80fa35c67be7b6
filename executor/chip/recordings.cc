#include "scull/executor/chip/recordings.h"

#include <algorithm>

namespace scull {

std::list<Recordings::Entry>::iterator Recordings::Find(const Chip& chip,
                                                        const std::vector<void*>& blocks) {
  // A new block may have the pointer of one that was released, but other memory.
  if (const int64_t releases = chip.releases(); releases != releases_) {
    releases_ = releases;
    entries_.clear();
  }
  return std::ranges::find(entries_, blocks, &Entry::blocks);
}

ChipRecording Recordings::For(const Chip& chip, const std::vector<void*>& blocks,
                              const std::function<std::vector<ChipLaunch>()>& launches) {
  const std::lock_guard lock(mutex_);
  const auto entry = Find(chip, blocks);
  if (entry == entries_.end()) return nullptr;
  if (!entry->was_tried) entry->recording = chip.Record(launches());
  entry->was_tried = true;
  return entry->recording;
}

void Recordings::NoteLaunched(const Chip& chip, std::vector<void*> blocks) {
  constexpr size_t kMostEntries = 16;
  const std::lock_guard lock(mutex_);
  if (Find(chip, blocks) != entries_.end()) return;
  entries_.push_front({std::move(blocks)});
  if (entries_.size() > kMostEntries) entries_.pop_back();
}

}  // namespace scull
