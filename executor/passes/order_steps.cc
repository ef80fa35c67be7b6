#include <algorithm>
#include <map>
#include <queue>

#include "scull/executor/passes/passes.h"

namespace scull {
namespace {

bool IsState(const Flow& flow, const View& view) {
  return view.buffer != View::kIndex && flow.buffers[view.buffer].kind == Buffer::Kind::kState;
}

void DropUnneeded(Flow& flow) {
  std::vector<bool> needed(flow.buffers.size());
  for (const int fetch : flow.fetches) needed[fetch] = true;
  std::vector<Step> kept;
  for (auto step = flow.steps.rbegin(); step != flow.steps.rend(); ++step) {
    if (step->call.kernel == Kernel::kMaxPool && !needed[step->outputs[1]])
      step->outputs.pop_back();
    if (step->call.kernel != Kernel::kCheck && !flow.WritesState(*step) &&
        std::ranges::none_of(step->outputs, [&](int id) { return needed[id]; })) {
      continue;
    }
    for (const View& input : step->inputs) {
      if (input.buffer != View::kIndex) needed[input.buffer] = true;
    }
    kept.push_back(std::move(*step));
  }
  flow.steps.assign(std::make_move_iterator(kept.rbegin()), std::make_move_iterator(kept.rend()));
}

// A write of state happens in place, so a writer reads a copy of any state that an earlier writer
// changes, or that it changes itself while reading it out of step. Writers then wait only for
// steps that write no state and for earlier writers, which leaves no cycle.
void CopyOverwrittenState(Flow& flow) {
  const std::vector<int> writers = flow.Writers();
  std::vector<Step> copies;
  std::map<int, int> copy_of;
  for (int i = 0; i < std::ssize(flow.steps); ++i) {
    if (!flow.WritesState(flow.steps[i])) continue;
    for (View& input : flow.steps[i].inputs) {
      const int writer = IsState(flow, input) ? writers[input.buffer] : -1;
      if (writer < 0 || writer > i ||
          (writer == i && flow.steps[i].is_map() && flow.IsWhole(input)))
        continue;
      if (!copy_of.contains(input.buffer)) {
        const Buffer state = flow.buffers[input.buffer];
        copy_of[input.buffer] = flow.Add({Buffer::Kind::kTemporary, state.dtype, state.dims});
        copies.push_back(flow.Copy(state.name, View::Dense(input.buffer, {state.size()}, {0}),
                                   copy_of[input.buffer]));
      }
      input.buffer = copy_of[input.buffer];
    }
  }
  flow.steps.insert(flow.steps.begin(), copies.begin(), copies.end());
}

void AddDependencies(Flow& flow) {
  const std::vector<int> writers = flow.Writers();
  const std::vector<std::vector<int>> readers = flow.Readers();
  // Checks form a chain, so that the first at fault is the one reported. The last is the gate.
  int gate = -1;
  for (int i = 0; i < std::ssize(flow.steps); ++i) {
    Step& step = flow.steps[i];
    for (const View& input : step.inputs) {
      if (input.buffer != View::kIndex && !IsState(flow, input))
        step.after.push_back(writers[input.buffer]);
    }
    if (step.call.kernel == Kernel::kCheck) step.after.push_back(std::exchange(gate, i));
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

// Program order, except that tiny steps and updates go as soon as they can: an update frees its
// gradient while that is still in cache.
std::vector<int> Sequence(const Flow& flow) {
  const int count = static_cast<int>(flow.steps.size());
  std::vector<std::vector<int>> successors(count);
  std::vector<size_t> waiting(count);
  std::priority_queue<std::pair<bool, int>> ready;
  const auto make_ready = [&](int i) {
    ready.emplace(flow.WritesState(flow.steps[i]) || CostOf(flow, flow.steps[i]).is_tiny(), -i);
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
  DropUnneeded(flow);
  CopyOverwrittenState(flow);
  AddDependencies(flow);

  std::vector<int> position(flow.steps.size());
  std::vector<Step> steps;
  int last_large = -1;
  for (const int old : Sequence(flow)) {
    position[old] = static_cast<int>(steps.size());
    Step& step = steps.emplace_back(std::move(flow.steps[old]));
    for (int& earlier : step.after) earlier = position[earlier];
    // Steps that each fill the machine gain nothing by overlapping, and in a fixed order they can
    // share memory.
    if (CostOf(flow, step).fills_machine()) {
      if (last_large >= 0) step.after.push_back(last_large);
      last_large = position[old];
    }
  }
  AddBarriers(steps);
  flow.steps = std::move(steps);
}

}  // namespace scull
