// The pass OrderSteps adds the dependencies that correctness needs, and sorts the steps by them. It
// then adds further ones that cost little parallelism and let PlanMemory share more bytes.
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
    if (step.has_checks()) AppendToChain(step, i, gate);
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

// Counts the readers of each buffer that have not had their turn yet.
class PendingReaders {
 public:
  explicit PendingReaders(const Flow& flow) : flow_(flow), counts_(flow.buffers.size()) {
    for (const Step& step : flow.steps) {
      for (const int id : TemporariesRead(step)) ++counts_[id];
    }
  }

  void Remove(const Step& step) {
    for (const int id : TemporariesRead(step)) --counts_[id];
  }

  // Whether running the step now would free more bytes than it writes. The gradient of a weight
  // often does, as the last reader of the layer's input.
  bool FreesMemory(const Step& step) const {
    size_t freed = 0, written = 0;
    for (const int id : TemporariesRead(step)) {
      if (counts_[id] == 1) freed += flow_.buffers[id].bytes();
    }
    for (const int id : step.outputs) written += flow_.buffers[id].bytes();
    return freed > written;
  }

 private:
  std::set<int> TemporariesRead(const Step& step) const {
    std::set<int> ids;
    for (const int id : step.BuffersRead()) {
      if (flow_.buffers[id].kind == Buffer::Kind::kTemporary) ids.insert(id);
    }
    return ids;
  }

  const Flow& flow_;
  std::vector<int> counts_;
};

// Tiny steps, updates of state and steps that free memory go as soon as they can; an update then
// frees its gradient while that is still in cache. Copies and receives would make a thread wait, so
// they stay where they are. For the upload of a feed, that is before all else.
bool IsUrgent(const Flow& flow, const Step& step, const PendingReaders& pending) {
  if (step.Is(kernels::kUpload))
    return flow.buffers[step.inputs[0].buffer].kind == Buffer::Kind::kFeed;
  return !step.is_copy() && !step.Is(kernels::kReceive) &&
         (flow.WritesState(step) || CostOf(flow, step).is_tiny() || pending.FreesMemory(step));
}

// The steps' numbers in program order, except that urgent steps go as soon as they can. A step that
// Recompute has placed stays there.
std::vector<int> Sequence(const Flow& flow) {
  const int count = static_cast<int>(flow.steps.size());
  std::vector<std::vector<int>> successors(count);
  std::vector<size_t> waiting(count);
  std::set<std::pair<bool, int>> ready;  // Whether each can wait, and its number.
  const std::vector<bool> feeds_sends = FeedsOnlySends(flow);
  PendingReaders pending(flow);
  const auto make_ready = [&](int i) {
    const Step& step = flow.steps[i];
    ready.emplace(step.is_recomputed || !(feeds_sends[i] || IsUrgent(flow, step, pending)), i);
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
    pending.Remove(flow.steps[sequence.back()]);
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

// How many large steps may run at once. One keeps two workers busy. With more, some would be idle
// at the end of each parallel loop, unless another step had work for them.
int OverlapFor(int workers) {
  constexpr int kMostOverlap = 16;  // Each of them needs memory of its own.
  return std::clamp(workers / 2, 1, kMostOverlap);
}

// Makes step `index` wait for all the steps of `line` but the last `overlap` - 1, and joins it to
// them. It needs to name only `overlap` of them, which have waited for the rest.
void AppendToLine(Step& step, int index, int overlap, std::vector<int>& line) {
  const int latest = static_cast<int>(line.size()) - overlap;
  for (int i = latest; i >= 0 && i > latest - overlap; --i) step.after.push_back(line[i]);
  line.push_back(index);
}

}  // namespace

void OrderSteps(Flow& flow, int workers) {
  AddDependencies(flow);

  std::vector<int> position(flow.steps.size());
  std::vector<Step> steps;
  std::vector<int> in_line;
  int last_on_chip = -1;
  for (const int old : Sequence(flow)) {
    position[old] = static_cast<int>(steps.size());
    Step& step = steps.emplace_back(std::move(flow.steps[old]));
    for (int& earlier : step.after) earlier = position[earlier];
    // Large steps gain little by overlapping, and in a fixed order they can share memory. For one
    // worker that is true of all steps. A receive waits its turn among them, or a thread would wait
    // in it while there is work.
    // So do a repeat and its readers, or all the repeats could run at the start.
    const bool repeats = step.is_recomputed || std::ranges::any_of(step.after, [&](int earlier) {
                           return steps[earlier].is_recomputed;
                         });
    if (step.on_chip) {
      AppendToChain(step, position[old], last_on_chip);
    } else if (workers == 1 || step.Is(kernels::kReceive) || repeats ||
               CostOf(flow, step).fills_machine()) {
      AppendToLine(step, position[old], OverlapFor(workers), in_line);
    }
  }
  AddBarriers(steps);
  flow.steps = std::move(steps);
}

}  // namespace scull
