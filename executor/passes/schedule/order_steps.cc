#include <algorithm>
#include <queue>

#include "scull/executor/passes/passes.h"

namespace scull {
namespace {

void AddDependencies(Flow& flow) {
  const std::vector<int> writers = flow.Writers();
  const std::vector<std::vector<int>> readers = flow.Readers();
  // Checks form a chain, so that the first at fault is the one reported. The last is the gate.
  int gate = -1, last_send = -1;
  std::vector<int> receives;
  for (int i = 0; i < std::ssize(flow.steps); ++i) {
    Step& step = flow.steps[i];
    for (const View& input : step.inputs) {
      if (input.buffer != View::kIndex && !flow.IsState(input))
        step.after.push_back(writers[input.buffer]);
    }
    if (step.Is(kernels::kCheck)) step.after.push_back(std::exchange(gate, i));
    if (step.Is(kernels::kSend)) step.after.push_back(std::exchange(last_send, i));
    if (step.Is(kernels::kReceive)) receives.push_back(i);
  }
  if (last_send >= 0) {
    receives.push_back(std::exchange(gate, static_cast<int>(flow.steps.size())));
    flow.steps.push_back({.name = "agree", .call = {&kernels::kAgree}, .after = receives});
  }
  for (int i = 0; i < std::ssize(flow.steps); ++i) {
    Step& step = flow.steps[i];
    if (flow.WritesState(step)) {
      step.after.push_back(gate);
      for (const int state : step.outputs)
        step.after.insert(step.after.end(), readers[state].begin(), readers[state].end());
    }
    std::erase_if(step.after, [i](int other) { return other < 0 || other == i; });
  }
}

// An update frees its gradient while that is still in cache. Copies stay where they were put.
bool IsUrgent(const Flow& flow, const Step& step) {
  return !step.is_copy() && !step.Is(kernels::kReceive) &&
         (flow.WritesState(step) || CostOf(flow, step).is_tiny());
}

// The sends, and the steps that only arrange what they send.
std::vector<bool> FeedsOnlySends(const Flow& flow) {
  const std::vector<std::vector<int>> readers = flow.Readers();
  std::vector<bool> feeds(flow.steps.size());
  for (size_t i = feeds.size(); i-- > 0;) {
    const Step& step = flow.steps[i];
    const auto is_only_sent = [&](int id) {
      return !readers[id].empty() &&
             std::ranges::all_of(readers[id], [&](int reader) { return feeds[reader]; });
    };
    feeds[i] = step.Is(kernels::kSend) ||
               ((step.is_map() || step.is_copy() || step.Is(kernels::kConcat)) &&
                std::ranges::all_of(step.outputs, is_only_sent));
  }
  return feeds;
}

// Program order, except that urgent steps go as soon as they can.
std::vector<int> Sequence(const Flow& flow) {
  const int count = static_cast<int>(flow.steps.size());
  std::vector<std::vector<int>> successors(count);
  std::vector<size_t> waiting(count);
  std::priority_queue<std::pair<bool, int>> ready;
  const std::vector<bool> feeds_sends = FeedsOnlySends(flow);
  const auto make_ready = [&](int i) {
    ready.emplace(feeds_sends[i] || IsUrgent(flow, flow.steps[i]), -i);
  };
  for (int i = 0; i < count; ++i) {
    for (const int earlier : flow.steps[i].after) successors[earlier].push_back(i);
    waiting[i] = flow.steps[i].after.size();
    if (waiting[i] == 0) make_ready(i);
  }
  std::vector<int> sequence;
  while (!ready.empty()) {
    sequence.push_back(-ready.top().second);
    ready.pop();
    for (const int next : successors[sequence.back()]) {
      if (--waiting[next] == 0) make_ready(next);
    }
  }
  return sequence;
}

// Also drops the dependencies that a barrier implies, and those that are listed twice.
void AddBarriers(std::vector<Step>& steps) {
  std::vector<bool> is_awaited(steps.size());
  for (int i = 1; i < std::ssize(steps); ++i) {
    std::vector<int>& after = steps[i].after;
    const int barrier = (i - 1) / kStepsBetweenBarriers * kStepsBetweenBarriers;
    std::erase_if(after, [barrier](int earlier) { return earlier < barrier; });
    if (after.empty() && barrier > 0) after.push_back(barrier);
    for (int earlier = barrier; i % kStepsBetweenBarriers == 0 && earlier < i; ++earlier) {
      if (!is_awaited[earlier]) after.push_back(earlier);
    }
    std::ranges::sort(after);
    after.erase(std::unique(after.begin(), after.end()), after.end());
    for (const int earlier : after) is_awaited[earlier] = true;
  }
}

}  // namespace

void OrderSteps(Flow& flow) {
  AddDependencies(flow);

  std::vector<int> position(flow.steps.size());
  std::vector<Step> steps;
  int last_large = -1, last_on_chip = -1;
  for (const int old : Sequence(flow)) {
    position[old] = static_cast<int>(steps.size());
    Step& step = steps.emplace_back(std::move(flow.steps[old]));
    for (int& earlier : step.after) earlier = position[earlier];
    // Steps that each fill the machine gain nothing by overlapping, and in a fixed order they can
    // share memory. A receive joins them, or a thread would wait in it while there is work.
    if (step.on_chip || step.Is(kernels::kReceive) || CostOf(flow, step).fills_machine()) {
      int& last = step.on_chip ? last_on_chip : last_large;
      if (last >= 0) step.after.push_back(last);
      last = position[old];
    }
  }
  AddBarriers(steps);
  flow.steps = std::move(steps);
}

}  // namespace scull
