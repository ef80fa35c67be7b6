// The pass OrderSteps adds the dependencies that correctness needs, and sorts the steps by them. It
// then adds further ones that cost no parallelism and let PlanMemory share more bytes.
#include <algorithm>
#include <set>

#include "scull/executor/passes/passes.h"

namespace scull {
namespace {

// Makes step `index` wait for the last step of a chain, or -1, and makes it the new last.
void AppendToChain(Step& step, int index, int& last) {
  if (last >= 0) step.after.push_back(last);
  last = index;
}

void AddDependencies(Flow& flow) {
  const std::vector<int> writers = flow.Writers();
  const std::vector<std::vector<int>> readers = flow.Readers();
  // Checks form a chain, so that the first at fault is the one reported. Its end is the gate, which
  // every write of state waits for. Sends form one too, so that all ranks make them in one order.
  int gate = -1, last_send = -1;
  std::vector<int> receives;
  for (int i = 0; i < std::ssize(flow.steps); ++i) {
    Step& step = flow.steps[i];
    for (const int id : step.BuffersRead()) {
      if (flow.buffers[id].kind != Buffer::Kind::kState) step.after.push_back(writers[id]);
    }
    if (step.Is(kernels::kCheck)) AppendToChain(step, i, gate);
    if (step.Is(kernels::kSend)) AppendToChain(step, i, last_send);
    if (step.Is(kernels::kReceive)) receives.push_back(i);
  }
  if (last_send >= 0) {
    flow.steps.push_back({.name = "agree", .call = {&kernels::kAgree}, .after = receives});
    AppendToChain(flow.steps.back(), static_cast<int>(flow.steps.size()) - 1, gate);
  }
  for (int i = 0; i < std::ssize(flow.steps); ++i) {
    Step& step = flow.steps[i];
    if (flow.WritesState(step)) {
      step.after.push_back(gate);
      for (const int state : step.outputs)
        step.after.insert(step.after.end(), readers[state].begin(), readers[state].end());
    }
    // -1 stands for a feed or a constant, which has no writer, or for the lack of a gate.
    std::erase_if(step.after, [i](int other) { return other < 0 || other == i; });
  }
}

// Tiny steps and updates of state go as soon as they can; an update then frees its gradient while
// that is still in cache. Copies and receives would make a thread wait, so they stay where they
// are.
bool IsUrgent(const Flow& flow, const Step& step) {
  return !step.is_copy() && !step.Is(kernels::kReceive) &&
         (flow.WritesState(step) || CostOf(flow, step).is_tiny());
}

// For each step, whether it is a send, or only arranges values that are sent.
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

// The steps' numbers in program order, except that urgent steps go as soon as they can.
std::vector<int> Sequence(const Flow& flow) {
  const int count = static_cast<int>(flow.steps.size());
  std::vector<std::vector<int>> successors(count);
  std::vector<size_t> waiting(count);
  std::set<std::pair<bool, int>> ready;  // Whether each can wait, and its number.
  const std::vector<bool> feeds_sends = FeedsOnlySends(flow);
  const auto make_ready = [&](int i) {
    ready.emplace(!feeds_sends[i] && !IsUrgent(flow, flow.steps[i]), i);
  };
  for (int i = 0; i < count; ++i) {
    for (const int earlier : flow.steps[i].after) successors[earlier].push_back(i);
    waiting[i] = flow.steps[i].after.size();
    if (waiting[i] == 0) make_ready(i);
  }
  std::vector<int> sequence;
  while (!ready.empty()) {
    sequence.push_back(ready.begin()->second);
    ready.erase(ready.begin());
    for (const int next : successors[sequence.back()]) {
      if (--waiting[next] == 0) make_ready(next);
    }
  }
  return sequence;
}

// Adds the barriers that kStepsBetweenBarriers describes. It also drops the dependencies that a
// barrier implies, and those that are listed twice.
void AddBarriers(std::vector<Step>& steps) {
  std::vector<bool> is_awaited(steps.size());
  for (int i = 1; i < std::ssize(steps); ++i) {
    std::vector<int>& after = steps[i].after;
    const int barrier = (i - 1) / kStepsBetweenBarriers * kStepsBetweenBarriers;
    std::erase_if(after, [barrier](int earlier) { return earlier < barrier; });
    if (after.empty() && barrier > 0) after.push_back(barrier);
    const bool is_barrier = i % kStepsBetweenBarriers == 0;
    for (int earlier = barrier; is_barrier && earlier < i; ++earlier) {
      if (!is_awaited[earlier]) after.push_back(earlier);
    }
    std::ranges::sort(after);
    after.erase(std::unique(after.begin(), after.end()), after.end());
    for (const int earlier : after) is_awaited[earlier] = true;
  }
}

}  // namespace

void OrderSteps(Flow& flow, int /*workers*/) {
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
      AppendToChain(step, position[old], step.on_chip ? last_on_chip : last_large);
    }
  }
  AddBarriers(steps);
  flow.steps = std::move(steps);
}

}  // namespace scull
