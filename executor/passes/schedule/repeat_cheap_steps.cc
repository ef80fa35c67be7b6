// The pass RepeatCheapSteps saves memory that costs almost no time to save, so it needs no budget,
// unlike Recompute. A language model's norms and gates make a third of what its backward pass
// reads.
#include <algorithm>

#include "scull/executor/passes/passes.h"

namespace scull {
namespace {

// A smaller value stays in the cache, and a shorter wait keeps few values at once.
constexpr size_t kLeastBytes = 256 << 10;
constexpr int kLeastWaitedSteps = 48;

// The reader before which the step is to be repeated, or -1.
int LateReader(const Flow& flow, int index, const std::vector<std::vector<int>>& readers) {
  const Step& step = flow.steps[index];
  if (!step.kernel().is_cheap_to_repeat) return -1;
  const Buffer& result = flow.buffers[step.outputs[0]];
  const std::vector<int>& own = readers[step.outputs[0]];
  const auto late =
      std::ranges::find_if(own, [&](int reader) { return reader > index + kLeastWaitedSteps; });
  if (result.kind != Buffer::Kind::kTemporary || result.bytes() < kLeastBytes || late == own.end())
    return -1;
  const auto is_kept_anyway = [&](int id) {
    const Buffer& input = flow.buffers[id];
    return input.kind != Buffer::Kind::kTemporary || input.bytes() < kLeastBytes / 4 ||
           readers[id].back() >= *late;
  };
  return std::ranges::all_of(step.BuffersRead(), is_kept_anyway) ? *late : -1;
}

}  // namespace

void RepeatCheapSteps(Flow& flow) {
  const std::vector<std::vector<int>> readers = flow.Readers();
  std::vector<std::vector<Step>> repeats(flow.steps.size());
  std::vector<int> lates;
  for (int i = 0; i < std::ssize(flow.steps); ++i) lates.push_back(LateReader(flow, i, readers));
  for (int i = 0; i < std::ssize(flow.steps); ++i) {
    const int late = lates[i];
    if (late < 0) continue;
    Step& repeat = repeats[late].emplace_back(flow.steps[i]);
    repeat.is_recomputed = true;
    const int first = repeat.outputs[0];
    for (int& output : repeat.outputs) output = flow.Add(Buffer(flow.buffers[output]));
    for (const int reader : readers[first]) {
      for (View& input : flow.steps[reader].inputs) {
        if (reader >= late && input.buffer == first) input.buffer = repeat.outputs[0];
      }
    }
  }
  std::vector<Step> steps;
  for (size_t i = 0; i < repeats.size(); ++i) {
    std::ranges::move(repeats[i], std::back_inserter(steps));
    steps.push_back(std::move(flow.steps[i]));
  }
  flow.steps = std::move(steps);
}

}  // namespace scull
