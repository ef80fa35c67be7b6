// Keeps what a chip has recorded of one stretch of launches. A recording holds addresses, so there
// is one for each set of memory that runs bring: a training loop always brings the same, and each
// thread that predicts at once brings its own arena.
#pragma once

#include <functional>
#include <list>
#include <mutex>
#include <vector>

#include "scull/executor/chip/chip.h"

namespace scull {

// Thread-safe.
class Recordings {
 public:
  // The recording for these blocks, or null if the caller is to launch one by one. That is so the
  // first time that they are seen, which spares a run that never repeats the cost of recording, and
  // lets the chip load its code beforehand. The caller keeps the result until the chip has
  // finished.
  ChipRecording For(const Chip& chip, const std::vector<void*>& blocks,
                    const std::function<std::vector<ChipLaunch>()>& launches);

  // Says that every launch has been made, one by one, on these blocks.
  void NoteLaunched(const Chip& chip, std::vector<void*> blocks);

 private:
  struct Entry {
    std::vector<void*> blocks;
    bool was_tried = false;
    ChipRecording recording;
  };

  // The caller holds the mutex.
  std::list<Entry>::iterator Find(const Chip& chip, const std::vector<void*>& blocks);

  std::mutex mutex_;
  std::list<Entry> entries_;  // The newest is first.
  int64_t releases_ = 0;      // The chip's count, as the entries know it.
};

}  // namespace scull
