// The pass IsolateWrites makes it safe to write state in place, although every reader of a state
// means its value from before the run.
#include <algorithm>
#include <map>

#include "scull/executor/passes/passes.h"
#include "scull/executor/plan/map_assembler.h"

namespace scull {
namespace {

// Keeps the checks, the collective steps, the writes of state, and what they and the fetches need.
void DropUnneeded(Flow& flow) {
  std::vector<bool> needed(flow.buffers.size());
  for (const int fetch : flow.fetches) needed[fetch] = true;
  std::vector<Step> kept;
  for (auto step = flow.steps.rbegin(); step != flow.steps.rend(); ++step) {
    if (step->kernel().last_output_is_optional && !needed[step->outputs.back()])
      step->outputs.pop_back();
    if (!step->has_checks() && !step->kernel().is_collective && !flow.WritesState(*step) &&
        std::ranges::none_of(step->outputs, [&](int id) { return needed[id]; })) {
      continue;
    }
    for (const int id : step->BuffersRead()) needed[id] = true;
    kept.push_back(std::move(*step));
  }
  flow.steps.assign(std::make_move_iterator(kept.rbegin()), std::make_move_iterator(kept.rend()));
}

// A write of state happens in place, so a writer reads a copy of any state that an earlier writer
// changes, or that it changes itself while reading other elements than the one it writes. Writers
// then wait only for steps that write no state and for earlier writers, which leaves no cycle.
void CopyOverwrittenState(Flow& flow) {
  const std::vector<int> writers = flow.Writers();
  std::vector<Step> copies;
  std::map<int, int> copy_of;
  for (int i = 0; i < std::ssize(flow.steps); ++i) {
    if (!flow.WritesState(flow.steps[i])) continue;
    for (View& input : flow.steps[i].inputs) {
      const int writer = flow.IsState(input) ? writers[input.buffer] : -1;
      if (writer < 0 || writer > i ||
          (writer == i && flow.steps[i].is_map() && flow.IsWhole(input)))
        continue;
      if (!copy_of.contains(input.buffer)) {
        const Buffer state = flow.buffers[input.buffer];
        copy_of[input.buffer] = flow.Add({Buffer::Kind::kTemporary, state.dtype, state.dims});
        copies.push_back(CopyStep(flow, state.name, View::Dense(input.buffer, {state.size()}, {0}),
                                  copy_of[input.buffer]));
      }
      input.buffer = copy_of[input.buffer];
    }
  }
  flow.steps.insert(flow.steps.begin(), copies.begin(), copies.end());
}

}  // namespace

void IsolateWrites(Flow& flow) {
  DropUnneeded(flow);
  CopyOverwrittenState(flow);
}

}  // namespace scull
