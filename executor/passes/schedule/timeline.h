// A Timeline is Recompute's model of memory. It takes a flow's steps in one sequence, in which a
// step may occur several times, and says how many bytes of temporaries are in use at each position.
// A step reads the latest copy of each buffer, so repeating a step cuts the lives of its outputs.
#pragma once

#include <cstdint>
#include <vector>

#include "scull/executor/plan/flow.h"

namespace scull {

// What a Timeline needs to know of a step.
struct StepNeeds {
  std::vector<int> reads, writes;  // Only temporaries, once each.
  int64_t scratch_bytes = 0;
  double seconds = 0;
  bool works_in_place = false;
  bool can_repeat = false;  // All that it does is to write temporaries.
};

// `scratch_bytes` has an entry for each step.
std::vector<StepNeeds> NeedsOf(const Flow& flow, const std::vector<int64_t>& scratch_bytes);

class Timeline {
 public:
  // What one occurrence of a step writes to one of its buffers.
  struct Copy {
    int buffer;
    int64_t bytes;
    std::vector<int> uses;  // The position that writes it, and then those that read it, in order.

    int written() const { return uses.front(); }
    int last_used() const { return uses.back(); }
  };

  // `sequence` holds indices of `steps`. Occurrences whose outputs nobody reads are left out.
  Timeline(const Flow& flow, const std::vector<StepNeeds>& steps, const std::vector<int>& sequence);

  const std::vector<int>& sequence() const { return sequence_; }
  const std::vector<Copy>& copies() const { return copies_; }
  // The index of the copy that a step inserted before `position` would read, or -1 if there is
  // none.
  int CopyBefore(int buffer, int position) const;

  // For each position, the bytes that are in use while its step runs.
  const std::vector<int64_t>& bytes() const { return bytes_; }
  int peak_position() const { return peak_position_; }
  int64_t peak() const { return bytes_[peak_position_]; }
  double seconds() const { return seconds_; }

 private:
  void FindCopies(const Flow& flow, const std::vector<StepNeeds>& steps);
  void CountBytes(const std::vector<StepNeeds>& steps);

  std::vector<int> sequence_;
  std::vector<Copy> copies_;
  std::vector<std::vector<int>> copies_of_;  // For each buffer, in order.
  std::vector<int64_t> bytes_;
  int peak_position_ = 0;
  double seconds_ = 0;
};

}  // namespace scull
