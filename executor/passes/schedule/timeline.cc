#include "scull/executor/passes/schedule/timeline.h"

#include <algorithm>
#include <numeric>
#include <ranges>

namespace scull {
namespace {

// What even the smallest step costs to launch.
constexpr double kLaunchSeconds = 0.02e-6;

std::vector<int> Temporaries(const Flow& flow, std::vector<int> buffers) {
  std::erase_if(buffers, [&](int id) { return flow.buffers[id].kind != Buffer::Kind::kTemporary; });
  std::ranges::sort(buffers);
  buffers.erase(std::unique(buffers.begin(), buffers.end()), buffers.end());
  return buffers;
}

std::vector<int> WithoutUnread(const std::vector<int>& sequence,
                               const std::vector<StepNeeds>& steps, size_t buffer_count) {
  std::vector<bool> is_awaited(buffer_count);
  std::vector<int> kept;
  for (const int index : sequence | std::views::reverse) {
    const StepNeeds& step = steps[index];
    if (step.can_repeat &&
        std::ranges::none_of(step.writes, [&](int id) { return is_awaited[id]; }))
      continue;
    for (const int id : step.writes) is_awaited[id] = false;
    for (const int id : step.reads) is_awaited[id] = true;
    kept.push_back(index);
  }
  std::ranges::reverse(kept);
  return kept;
}

}  // namespace

std::vector<StepNeeds> NeedsOf(const Flow& flow, const std::vector<int64_t>& scratch_bytes) {
  std::vector<StepNeeds> all;
  for (const Step& step : flow.steps) {
    const KernelDef& kernel = step.kernel();
    StepNeeds needs{.reads = Temporaries(flow, step.BuffersRead()),
                    .writes = Temporaries(flow, step.outputs),
                    .scratch_bytes = scratch_bytes[all.size()],
                    .seconds = kLaunchSeconds + CostOf(flow, step).seconds(),
                    .works_in_place = kernel.works_in_place};
    needs.can_repeat = !step.outputs.empty() && needs.writes.size() == step.outputs.size() &&
                       !kernel.is_collective && !kernel.updates_output && !step.has_checks();
    all.push_back(std::move(needs));
  }
  return all;
}

Timeline::Timeline(const Flow& flow, const std::vector<StepNeeds>& steps,
                   const std::vector<int>& sequence)
    : sequence_(WithoutUnread(sequence, steps, flow.buffers.size())),
      copies_of_(flow.buffers.size()) {
  FindCopies(flow, steps);
  CountBytes(steps);
  for (const int step : sequence_) seconds_ += steps[step].seconds;
}

void Timeline::FindCopies(const Flow& flow, const std::vector<StepNeeds>& steps) {
  for (int position = 0; position < std::ssize(sequence_); ++position) {
    const StepNeeds& step = steps[sequence_[position]];
    for (const int id : step.reads) {
      // A buffer with no elements has no writer.
      if (!copies_of_[id].empty()) copies_[copies_of_[id].back()].uses.push_back(position);
    }
    for (const int id : step.writes) {
      copies_of_[id].push_back(static_cast<int>(copies_.size()));
      copies_.push_back({id, static_cast<int64_t>(flow.buffers[id].bytes()), {position}});
    }
  }
}

void Timeline::CountBytes(const std::vector<StepNeeds>& steps) {
  bytes_.assign(sequence_.size() + 1, 0);
  for (const Copy& copy : copies_) {
    bytes_[copy.written()] += copy.bytes;
    bytes_[copy.last_used() + 1] -= copy.bytes;
  }
  std::partial_sum(bytes_.begin(), bytes_.end(), bytes_.begin());

  for (int position = 0; position < std::ssize(sequence_); ++position) {
    const StepNeeds& step = steps[sequence_[position]];
    bytes_[position] += step.scratch_bytes;
    if (!step.works_in_place || step.writes.empty()) continue;
    const int64_t output_bytes = copies_[CopyBefore(step.writes[0], position + 1)].bytes;
    const auto is_overwritten = [&](int id) {
      const int copy = CopyBefore(id, position);
      return copy >= 0 && copies_[copy].last_used() == position &&
             copies_[copy].bytes == output_bytes;
    };
    if (std::ranges::any_of(step.reads, is_overwritten)) bytes_[position] -= output_bytes;
  }
  peak_position_ = static_cast<int>(std::ranges::max_element(bytes_) - bytes_.begin());
}

int Timeline::CopyBefore(int buffer, int position) const {
  for (const int copy : copies_of_[buffer] | std::views::reverse) {
    if (copies_[copy].written() < position) return copy;
  }
  return -1;
}

}  // namespace scull
